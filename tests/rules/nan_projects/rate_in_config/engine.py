import torch


def fit(model, x, y, settings, steps):
    optimizer = torch.optim.SGD(model.parameters(), settings["lr"], momentum=settings["momentum"])
    for _ in range(steps):
        loss = torch.nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()
