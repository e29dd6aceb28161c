"""Compares each function that a watch replaces with its original, and prints what differs."""

import inspect
import pickle
import runpy
import sys
from types import ModuleType

import nnvet
from nnvet.hooks.patches import Patches


def attempt(action, thing):
    try:
        return action(thing)
    except (AttributeError, TypeError, ValueError, pickle.PicklingError):
        return None


def pickles(thing):
    return attempt(lambda one: pickle.loads(pickle.dumps(one)) is not None, thing)


def binds(thing):
    return type("Holder", (), {"held": thing})().held is not thing


def traits(thing):
    found = {name: getattr(thing, name, None) for name in ("__name__", "__doc__")}
    return found | {"signature": str(attempt(inspect.signature, thing)), "binds": binds(thing)}


training, wrap, seen = runpy.run_path(sys.argv[1]), Patches.wrap, {}


def noting(patches, owner, name, make):
    original = getattr(owner, name)
    spec = attempt(inspect.getfullargspec, original) if inspect.isfunction(original) else None
    seen.setdefault((owner, name), (original, traits(original), pickles(original), spec))
    wrap(patches, owner, name, make)


Patches.wrap = noting
with nnvet.watch():
    training["train"]()
    for (owner, name), (original, before, pickled, spec) in seen.items():
        now = getattr(owner, name)
        wrong = [key for key, value in traits(now).items() if value != before[key]]
        wrong += ["pickle"] * bool(pickled and not pickles(now))
        if spec and not hasattr(original, "__wrapped__"):
            wrong += ["arguments"] * (inspect.getfullargspec(now).args != spec.args)
        # One that is replaced where it was written has no other name to go by.
        written_in = getattr(inspect.unwrap(original), "__globals__", None)
        if isinstance(owner, ModuleType) and written_in is not vars(owner):
            wrong += ["earlier reference"] * bool(pickled and not pickles(original))
        if wrong:
            print(owner.__name__, name, wrong)
print(len(seen))
