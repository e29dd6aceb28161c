"""The same program in other words, with every statement on the line that it had."""

import ast
import builtins
import re

# Library names that are used through an alias afterwards.
ALIASED = {
    "torch.no_grad": "torch import no_grad",
    "torch.optim.Adam": "torch.optim import Adam",
    "torch.FloatTensor": "torch import FloatTensor",
    "np.random.seed": "numpy.random import seed",
    "F.dropout": "torch.nn.functional import dropout",
}
EQUAL_CALLS = {
    r"\.eval\(\)": ".train(False)",
    r"\.train\(\)": ".train(True)",
    r"\.size\((-?\d)\)": r".shape[\1]",
    r"\.unsqueeze\((-?\d)\)": r".unsqueeze(dim=\1)",
    r"\.float\(\)": ".to(torch.float32)",
    r"\.long\(\)": ".to(torch.int64)",
    r"(?<![\w.])(\w+)\.backward\(\)": r"torch.autograd.backward(\1)",
    r"\.zero_grad\(\)": ".zero_grad(set_to_none=True)",
}


def respelled(source):
    """`source` starts with a docstring, whose first line makes room for the new imports."""
    tree = ast.parse(source)
    lines = source.splitlines()
    lines[: tree.body[0].end_lineno] = [""] * tree.body[0].end_lineno
    source = _renamed("\n".join(lines) + "\n")
    for old, new in EQUAL_CALLS.items():
        source = re.sub(old, new, source)
    imports = []
    for number, (name, origin) in enumerate(ALIASED.items()):
        source, count = re.subn(rf"(?<![\w.]){re.escape(name)}\b", f"alias{number}", source)
        imports += [f"from {origin} as alias{number}"] * bool(count)
    return "; ".join(imports) + source


def _renamed(source):
    """Variables, helpers, parameters and imports get names that mean nothing."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own |= {n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    # What an attribute, a keyword, a string or a class's body names may be looked up by that name.
    kept = {"self", "torch", "nn", *dir(builtins)}
    for node in nodes:
        match node:
            case ast.Attribute(attr=name) | ast.keyword(arg=name):
                kept.add(name)
            case ast.Constant(str(text)):
                kept.update(re.findall(r"\w+", text))
            case ast.ClassDef():
                kept.update(re.findall(r"^    (?:def )?(\w+)", ast.unparse(node), re.MULTILINE))
            case ast.Import() | ast.ImportFrom():
                own -= set(re.findall(r"\w+", ast.unparse(node)))
    imported = [one for n in nodes if isinstance(n, ast.ImportFrom) for one in n.names]
    plain = {one.name for one in imported if not one.asname} - kept
    names = {name: f"q{number}_" for number, name in enumerate(sorted((own - kept) | plain))}

    def rename(line):
        form = "{0} as {1}" if line.lstrip().startswith("from ") else "{1}"
        return re.sub(
            r"(?<![\w.])\w+\b(?![\"'])",
            lambda word: form.format(word[0], names[word[0]]) if word[0] in names else word[0],
            line,
        )

    return "\n".join(map(rename, source.split("\n")))
