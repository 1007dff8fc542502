"""Words an error for an operator, who has DELIVER's buttons and no command line."""

import re

NO_BUTTON = "No button here mends this: ask whoever set up the pipeline."
# What a sentence that tells of an option or a command becomes. The first that fits counts.
ADVICE = {
    r"skip[-_]broken": "Restore or fail those episodes, or press “Export without them” if it is offered.",
    r"eva-pipeline (export|verify)|[Mm]aterialize \S+_export|Materialize verified": "Press EXPORT DATASET.",
    r"run the command again|materialize it again": "Try again.",
    r"eva-pipeline qc": "Give it a verdict under QUALITY CHECK.",
    r"eva-pipeline \w|(?<![\w/-])--[a-z]|(options|cluster)\.[a-z]": NO_BUTTON,
}
NO_SSH = r"Error reading SSH protocol banner[^.\n]*"


def for_operator(message: str) -> str:
    lines, given = [], set[str]()
    for line in re.sub(NO_SSH, "it hung up, or is no SSH server", message).splitlines():
        sentences = []
        for sentence in re.split(r"(?<=\.) (?=[A-Z-])", line):
            advice = next((text for pattern, text in ADVICE.items() if re.search(pattern, sentence)), None)
            # An indented line names a fault, whatever its file is called.
            if advice is None or line.startswith(" "):
                sentences.append(sentence)
            elif advice not in given:
                given.add(advice)
                sentences.append(advice)
        lines.append(" ".join(sentences))
    return "\n".join(filter(None, lines))
