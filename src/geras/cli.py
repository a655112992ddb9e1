"""The command line: parse the arguments, call the API, and print.

It uses argparse because typer's import alone would add a tenth to the time of a large run.
"""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from geras.errors import GerasError, print_fault
from geras.version import VERSION

_DATA = "a file, a folder, a zip, a source.toml or a database URL"
_STOPPED = (
    "Stopped. Run the same command again to resume.\n"
    "If you will not, delete any folder beside the output whose name ends in .geras-work: it holds patient data."
)


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A Windows console may lack a file name's letters.
    known, extra = (parser := _parser()).parse_known_args(arguments)
    if extra:  # A word that is out of place may be a URL with its password.
        parser.error(f"unrecognized arguments: {' '.join('(a URL)' if '://' in word else word for word in extra)}")
    options = vars(known)
    try:
        print(_run(options.pop("command"), options))
    except GerasError as error:
        if os.environ.get("GERAS_DEBUG"):
            raise
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(_STOPPED, file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("GERAS_DEBUG"):
            raise
        print_fault(error)
        return 70
    return 0


def program() -> NoReturn:
    """`main`, as the whole of a process."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop is as orderly as Ctrl+C.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()  # Python's collections of garbage, the last above all, would add a twentieth to a run.
    raise SystemExit(status)


def _run(command: str, options: dict[str, Any]) -> str:
    from geras import progress

    if command == "review":
        return _review(**options)
    with progress.shown():
        if command == "topics":
            from geras.api import topics

            verb: Any = topics.fit_topics if options.pop("action") == "fit" else topics.apply_topics_to_file
            return str(verb(**options))
        if command == "mentions":
            from geras.api.mentions import mentions_to_file

            return mentions_to_file(**options)
        if command == "screen":
            from geras.api.screening import screen

            return str(screen(**options).attrs["summary"])
        if command == "export":
            from geras.api.export import export

            return export(**options)
        if command == "demo":
            from geras.api.demo import demo

            return demo(**options)
        if command in ("init", "run"):
            from geras.api import studies

            return str(studies.run(**options)) if command == "run" else f"Wrote {studies.init(**options)}."
        from geras.api import reading, scoring

        if command == "check":
            return str(reading.check(**options))
        if command == "explain":
            return scoring.explain_as_text(**options)
        summary = scoring.score_to_file(**options)
        return f"{summary}\n\nWrote {' and '.join(filter(None, [options['output'], options['report']]))}."


def _review(
    folder: str, port: int, browser: bool, to_sheet: str, from_sheet: str, reviewer: str, adjudicate: bool
) -> str:
    from geras.api import review

    if to_sheet:
        return review.review_to_sheet(folder, to_sheet, reviewer, adjudicate)
    if from_sheet:
        return review.review_from_sheet(folder, from_sheet, reviewer)
    if reviewer or adjudicate:
        raise GerasError("--reviewer and --adjudicate are for spreadsheets. The pages ask who is reviewing.")
    review.serve_review(folder, port, browser)
    return "Stopped. The answers are saved: run the study again to take them up."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="geras", description="Find the frail people whom diagnosis codes miss. geras flags; it does not diagnose."
    )
    parser.add_argument("--version", action="version", version=f"geras {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        added.add_argument("data", metavar="DATA", help=_DATA)
        return added

    demo = commands.add_parser("demo", help="simulate a health system, and run every study on it")
    demo.add_argument("folder", metavar="DIR", nargs="?", default="geras-demo", help="default: geras-demo")
    check = command("check", "show what was recognised, read and set aside, and why")
    score = command("score", "give every person their frailty and comorbidity scores")
    score.add_argument("-o", "--output", required=True, metavar="FILE", help="the table: .csv, .parquet, .xlsx or .dta")
    score.add_argument("--report", metavar="FILE.html", help="also write a page that describes the scores")
    score.add_argument(
        "--compare", metavar="FILE", help="your own scores, to set beside these with each difference explained"
    )
    answers = score.add_argument_group("questionnaires")
    answers.add_argument(
        "--answers", metavar="CODING", help="what numbers mean: points, yes-no (1 yes, 0 no) or one-two (1 yes, 2 no)"
    )
    answers.add_argument("--missing", metavar="A,B", help="your own codes for no answer, such as 7,9")
    explain = command("explain", "trace each point of one person's scores to their records")
    explain.add_argument("person_id", metavar="PERSON_ID")
    for added in (score, explain):
        _add_scoring_options(added)
    topics = commands.add_parser("topics", help="find the stable topics of notes, and their presence in any note")
    for added in (check, score, explain, *_topic_commands(topics), _mentions_command(commands)):
        _add_reading_options(added)
    init = commands.add_parser("init", help="write a study file with every setting explained")
    init.add_argument(
        "study", metavar="STUDY", help="claims-frailty, note-frailty, undiagnosed, detection or short-form"
    )
    init.add_argument("-o", "--output", default="study.toml", metavar="FILE", help="default: study.toml")
    run = commands.add_parser("run", help="run a study, or resume one, and write its report")
    run.add_argument("study", metavar="study.toml", help="the study file, such as `geras init` writes")
    run.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for the results")
    _add_room_options(run)
    _review_command(commands)
    _screen_command(commands)
    export = commands.add_parser("export", help="write a study's results in a form that may leave the enclave")
    export.add_argument("study", metavar="DIR", help="the study's folder")
    export.add_argument("-o", "--output", required=True, metavar="FOLDER", help="a new folder, or an earlier export")
    export.add_argument("--floor", type=int, default=11, metavar="N", help="the least count to show (default: 11)")
    for added in (demo, run):
        _add_threads(added)
    return parser


def _add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: every core. It never changes a result")


def _topic_commands(parser: argparse.ArgumentParser) -> tuple[argparse.ArgumentParser, ...]:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    fit = actions.add_parser("fit", help="fit a model, or resume a fit that was stopped")
    apply = actions.add_parser("apply", help="list the topics present in each note")
    apply.add_argument("model", metavar="DIR", help="the model's folder")
    for added, name, output in ((fit, "DIR", "the model's folder"), (apply, "FILE", ".csv, .parquet, .xlsx or .dta")):
        added.add_argument("notes", metavar="NOTES", help="a file or folder with note_id and text, or a source.toml")
        added.add_argument("-o", "--output", required=True, metavar=name, help=output)
        _add_threads(added)
    model = fit.add_argument_group("the model")
    for option, kind, meaning in (
        ("--topics", int, "in each run (default: to suit the number of notes)"),
        ("--runs", int, "1, 2 or 3 (default: 3)"),
        ("--iterations", int, "default: 1000"),
        ("--seed", int, "default: 0"),
        ("--min-count", int, "leave out words seen fewer times (default: 5)"),
        ("--alpha-sum", float, "the prior on a note's topics, in all (default: 5)"),
        ("--beta", float, "the prior on a topic's words (default: 0.01)"),
        ("--stable-below", float, "the size below which a triple is stable (default: 0.7)"),
        ("--present-from", float, "the proportion from which a topic is present (default: 0.02)"),
    ):
        model.add_argument(option, type=kind, metavar="N" if kind is int else "X", help=meaning)
    model.add_argument("--stop-words", metavar="FILE|none", help="in place of the built-in English list")
    sampling = fit.add_argument_group("fitting on some of the notes")
    sampling.add_argument("--sample", type=int, metavar="N", help="at most this many notes, at random")
    sampling.add_argument("--one-per-day", action="store_true", help="one note for each person and day")
    sampling.add_argument("--balance", metavar="FILE", help="as many notes for each label, from person_id and label")
    return fit, apply


def _mentions_command(commands: Any) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = commands.add_parser("mentions", help="list the geriatric findings in notes")
    added.add_argument("notes", metavar="NOTES", help="a file or folder with note_id and text, or a source.toml")
    added.add_argument("-o", "--output", required=True, metavar="FILE", help=".csv, .parquet, .xlsx or .dta")
    added.add_argument("--terms", metavar="FILE", help="a table of term and concept, in place of the built-in lexicon")
    added.add_argument("--umls", metavar="DIR", help="your MRCONSO.RRF and MRSTY.RRF, in place of the built-in lexicon")
    added.add_argument("--add-terms", metavar="FILE", help="a table of term and concept, added to the lexicon in use")
    _add_threads(added)
    return added


def _review_command(commands: Any) -> None:
    added = commands.add_parser("review", help="let clinicians review a study's topics, terms and charts")
    added.add_argument("folder", metavar="DIR", help="the study's folder")
    added.add_argument("--port", type=int, default=0, metavar="N", help="default: any that is free")
    added.add_argument("--no-browser", dest="browser", action="store_false", help="only print the link")
    sheets = added.add_argument_group("in a spreadsheet, where ports are forbidden")
    either = sheets.add_mutually_exclusive_group()
    either.add_argument("--to-sheet", metavar="FILE.xlsx", help="write the reviews to a workbook")
    either.add_argument("--from-sheet", metavar="FILE", help="take the answers from one")
    sheets.add_argument("--reviewer", metavar="NAME", help="whose sheet it is")
    sheets.add_argument("--adjudicate", action="store_true", help="write only the disagreements, to be settled")


def _screen_command(commands: Any) -> None:
    added = commands.add_parser("screen", help="apply a finished study to new data, and list the people to assess")
    added.add_argument("study", metavar="DIR", help="the study's folder")
    added.add_argument("data", metavar="DATA", help=_DATA)
    added.add_argument("-o", "--output", required=True, metavar="FILE", help="the list: .csv, .parquet, .xlsx or .dta")
    added.add_argument("--as-of", metavar="DATE", help="nothing later is used (default: the last day of data)")
    groups: dict[str, list[tuple[str, Any, str, str]]] = {
        "the cut-off (default: the study's own threshold)": [
            ("--top", int, "N", "at most this many people"),
            ("--per-site", str, "N|FILE", "at most this many at each site; or a table of site and capacity"),
            ("--threshold", float, "X", "only scores of this or more"),
            ("--sample", int, "N", "add this many at random from below the cut-off, to learn the sensitivity"),
            ("--seed", int, "N", "of that sample (default: 0)"),
        ],
        "accuracy": [
            ("--results", str, "FILE", "person_id and result (yes or no), for the list given by --previous"),
            ("--labels", str, "FILE", "person_id, date and label, for people who were not chosen by their score"),
        ],
        "the people": [
            ("--previous", str, "FILE", "last month's list: mark who is new, and read only new notes"),
            ("--only", str, "FILE", "a table of person_id: the only people to screen"),
            ("--condition", str, "NAME|FILE", "whose codes leave people out: a preset, or a table of system and code"),
            ("--assessment", str, "TEXT", "what the clinic should do, in place of the condition's own words"),
            ("--carry", str, "A,B|none", "the people's columns to put in the list (default: all of your own)"),
            ("--covariates", str, "FILE", "those that the model was trained on, if any"),
        ],
    }
    for title, options in groups.items():
        group = added.add_argument_group(title)
        for option, kind, name, meaning in options:
            group.add_argument(option, type=kind, metavar=name, help=meaning)
    group.add_argument(
        "--leave-out", action="append", metavar="FILE", help="a table of person_id, such as the declined"
    )
    _add_reading_options(added)
    _add_threads(added)


def _add_scoring_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to score")
    group.add_argument(
        "--instrument",
        metavar="A,B",
        action="extend",
        type=lambda names: [names] if os.path.isfile(names) else names.split(","),  # noqa: PTH113
        help="by default segal, segal_race_free, kim, hfrs, va_fi, charlson and elixhauser; also charlson_quan2011, "
        "charlson_deyo, charlson_deyo_quan2011, or your own FILE.toml. For a table of measurements: fried, sppb, "
        "ewgsop2, awgs2019, fnih, sdoc, any_muscle_test. For a table of answers: kihon, sarc_f, frail_scale",
    )
    group.add_argument(
        "--as-of", metavar="DATE", help="a day like 2020-12-31, or last-diagnosis (default: the last day of data)"
    )
    group.add_argument("--index-dates", metavar="FILE", help="a table of person_id and index_date")
    group.add_argument("--window", metavar="DAYS", type=int, help="one window in place of each instrument's own")
    group.add_argument("--kim-tables", metavar="DIR", help="the folder of the Kim index's own look-up tables")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read")
    group.add_argument(
        "--date-format", metavar="FORMAT", help="for ambiguous dates: %%d/%%m/%%Y, %%m/%%d/%%Y, excel or sas"
    )
    _add_room_options(group)


def _add_room_options(group: Any) -> None:
    group.add_argument("--engine", choices=["duckdb", "spark"], help="what runs the queries (default: duckdb)")
    group.add_argument("--cache", metavar="DIR", help="keep converted copies of slow files here, for later runs")
    group.add_argument(
        "--memory", metavar="SIZE", help="the engine's limit, such as 8GB, beyond which it uses the disk"
    )
