def encode(question, answer, limit):
    ids = (question + answer)[:limit]
    labels = ([-100] * len(question) + answer)[:limit]
    return {"input_ids": ids, "labels": labels}


def prepare(settings):
    return [encode([1 + number % 5] * 7, [7, 8], settings.context) for number in range(8)]
