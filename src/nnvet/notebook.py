"""`%load_ext nnvet`, after which `%%nnvet` watches a cell."""

import ast
import os
import sys
from types import CodeType

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import output_can_be_silenced
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display
from IPython.utils.process import arg_split

from nnvet.model.errors import InputError
from nnvet.model.findings import UNEXPLAINED_CRASH, Report
from nnvet.model.record import STOPPING_SEVERITIES, Options
from nnvet.report.outputs import FORMATS, Outputs
from nnvet.runner.run import Ending
from nnvet.runner.series import Series
from nnvet.runner.session import Session, Stopped
from nnvet.runner.tracebacks import hide_own_frames
from nnvet.runner.watch import Watch


def load_ipython_extension(shell: InteractiveShell) -> None:
    series = Series()

    @magic_arguments()
    @argument("--stop", action="store_true", help="End the cell at the first non-finite value.")
    @argument("--stop-on", choices=STOPPING_SEVERITIES, help="Or at a finding this severe.")
    @argument("--json", metavar="FILE", help="Write the report as JSON.")
    @argument("--html", metavar="FILE", help="Write the report as HTML.")
    @argument("--sarif", metavar="FILE", help="Write the report as SARIF.")
    @output_can_be_silenced
    def nnvet(line: str, cell: str) -> object:
        """Run the cell unchanged, and show the line behind a crash, a NaN or a silent fault."""
        options = vars(nnvet.parser.parse_args(arg_split(line, posix=os.name == "posix")))
        try:
            outputs = Outputs.checked(**{format: options[format] for format in FORMATS})
            session = Session(Options.checked(options["stop"], options["stop_on"]))
            watch = _CellWatch(series, session, outputs)
        except InputError as error:
            raise UsageError(str(error)) from None
        try:
            statements, last = _compiled(shell, cell)
            with watch:
                exec(statements, shell.user_global_ns, shell.user_ns)
                return last and eval(last, shell.user_global_ns, shell.user_ns)
        except BaseException as error:
            hide_own_frames(error)
            raise

    shell.register_magic_function(nnvet, "cell")


def _compiled(shell: InteractiveShell, cell: str) -> tuple[CodeType, CodeType | None]:
    """The cell's statements, and its last expression, whose value a notebook shows."""
    # IPython hands over the lines below the magic, less any blank ones that `transform_cell` drops.
    blanks = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "# %%nnvet\n" + "\n" * blanks + shell.transform_cell(cell)
    file = shell.compile.cache(source, shell.displayhook.prompt_count)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = shell.compile(ast.Expression(tree.body.pop().value), file, "eval")
    return shell.compile(tree, file, "exec"), last


class _CellWatch(Watch):
    def __init__(self, series: Series, session: Session, outputs: Outputs) -> None:
        super().__init__(session, outputs)
        self._series = series

    def start(self) -> None:
        self._series.start(self.session)

    def publish(self, report: Report, ending: Ending) -> None:
        report.title = "%%nnvet"
        self._outputs.write(report)
        if report.findings:
            display(report)
        elif crash := next((c for c in report.checks if c.name == UNEXPLAINED_CRASH), None):
            print(crash.detail, file=sys.stderr)
        if isinstance(ending.error, Stopped):
            if self.session.record.options.stop_on:
                raise RuntimeError("nnvet stopped the cell at a finding") from None
            raise FloatingPointError("nnvet stopped the cell at a non-finite value") from None
