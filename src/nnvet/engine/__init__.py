"""Runs code again, changed or not, and leaves no trace.

`run(capture, *changes)` gives an `Outcome`. A capture is a script, a step (`subject.Subject`), or
the replay of a fault (`rerun.Rerun`); the changes are the plain data of `model/changes.py`.

What must stay true:
- No change is tried before a run without any has passed `verify`. If it does not, `run` raises
  `UnfaithfulError`, and for a change that cannot be made, `UnavailableError`. Both mean "not
  checked". The code's own error, and the end of its time, are outcomes.
- A step runs in the live process, inside `isolation`; a script runs inside `sandbox`.
- No framework is imported here. Each adapter protects its own arrays.

To take a step from an unmodified script, a tool that runs in the script's process does this:

    def tell(call: ModelCall) -> None:  # adapters/calls.py; as each outermost call returns
        for model in [call, *call.inside()]:  # `inside` opens a function; see `sort`
            step = model.capture()
            plain = run(step).values  # by path; `step.inputs` has the real batch likewise
            moved = run(step, SetInput((0,), batch), SetSetting("trace", True))
            ...  # an effect counts only above `step.noise`; `moved.trace.ops` has each op by key
        stage.halt()

    session.start()
    frameworks.listen(Calls(session.record, tell), patches)

The settings of a step are the fields of `subject.Trial`. A capture holds while the script stands
still: once that has gone on, make a new one from the same call. `call.capture(function)` runs a
tool's own function on the call's arguments, with the model and `call.optimizer` protected.
"""
