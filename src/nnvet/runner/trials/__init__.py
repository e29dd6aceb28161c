"""The whole script as a capture: the one way to run it again. A *trial* is one such run.

    with ScriptCapture(target) as capture:
        run(capture, EditSource(span, "1"), SetSetting("is_watched", False))

| part | job |
|---|---|
| `capture` | stays in the tool's process, and orders trials |
| `orders` | what goes to a trial and what comes back |
| `server`, `preloading` | in the sandbox: imports the libraries, and forks for each trial |
| `trial` | runs the script under a time limit, and concludes once, however it ends |
| `worker`, `attached` | its two kinds: ordered by a capture, or in the tool's own process |

What must stay true: a trial changes no file and sees nothing that another wrote; the server holds
none of the user's code and no started back end; a trial that is forked from it gives what a new
process would.
"""
