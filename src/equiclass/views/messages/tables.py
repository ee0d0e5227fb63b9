"""The wording of the messages in `tables.messages`."""

import json

from equiclass.errors import format_list
from equiclass.tables import messages
from equiclass.views.messages.registry import format_message


def _format_group_option(column: str) -> str:
    return f"`group={json.dumps(column, ensure_ascii=False)}`"


@format_message.register
def _format_empty_column(_: messages.EmptyColumn) -> str:
    return "an empty column"


@format_message.register
def _format_date_column(_: messages.DateColumn) -> str:
    return "a date"


@format_message.register
def _format_row_number(_: messages.RowNumber) -> str:
    return "a row number or an ID"


@format_message.register
def _format_event_indicator(message: messages.EventIndicator) -> str:
    return f"the event indicator, which forms one variable with {message.time}"


@format_message.register
def _format_sampling_weights(_: messages.SamplingWeights) -> str:
    return "sampling weights, which apply to effects but not to the search for the graph"


@format_message.register
def _format_identifier(_: messages.Identifier) -> str:
    return "an ID"


@format_message.register
def _format_free_text(_: messages.FreeText) -> str:
    return "free text or an ID"


@format_message.register
def _format_group_like(reason: messages.GroupLike) -> str:
    text = f"a probable grouping variable with {reason.group_count:,} groups"
    if reason.is_date:
        text = f"a date, and {text}"
    if reason.is_grouped:
        return text
    return f"{text} (consider {_format_group_option(reason.column)})"


@format_message.register
def _format_constant_column(_: messages.ConstantColumn) -> str:
    return "a constant"


@format_message.register
def _format_sparse_column(reason: messages.SparseColumn) -> str:
    return f"a column with missing values in {reason.missing_count:,} of {reason.row_count:,} rows"


@format_message.register
def _format_collinear(reason: messages.Collinear) -> str:
    return f"an exact linear function of {format_list(reason.regressors)} (collinear)"


@format_message.register
def _format_relabelled(reason: messages.Relabelled) -> str:
    return f"a column with the same categories as {reason.original}"


@format_message.register
def _format_covariance_input(_: messages.CovarianceInput) -> str:
    return "The data are a covariance matrix, so nothing can be checked against rows."


@format_message.register
def _format_assumed_encoding(note: messages.AssumedEncoding) -> str:
    return (
        f"The file is decoded as {note.encoding}. If characters appear wrong, name its encoding, "
        'as in `reading={"encoding": "cp1250"}`.'
    )


@format_message.register
def _format_skipped_preamble(note: messages.SkippedPreamble) -> str:
    return f"The table starts at line {note.line_number}; the lines above it are ignored."


@format_message.register
def _format_missing_header(_: messages.MissingHeader) -> str:
    return "The first row holds numbers, not names, so the columns are named X0, X1 and so on."


@format_message.register
def _format_streamed_file(note: messages.StreamedFile) -> str:
    return (
        f"The file was streamed: the correlations cover all {note.row_count:,} rows, while model "
        f"selection and the assumption checks use a random sample of {note.sample_size:,}."
    )


@format_message.register
def _format_parsed_times(note: messages.ParsedTimes) -> str:
    return f"Times in {format_list(note.columns)} are read as numbers: 7:30 becomes 7.5."


@format_message.register
def _format_missing_tokens(note: messages.MissingTokens) -> str:
    tokens = format_list(map(repr, note.tokens))
    text = f"Cells with {tokens} in {format_list(note.columns)} are read as missing values."
    if note.has_text:
        text += ' To treat only blank cells as missing, use `reading={"missing": ""}`.'
    return text


@format_message.register
def _format_region_code_na(note: messages.RegionCodeNa) -> str:
    return (
        f"NA is read as a region code in {format_list(note.columns)}. If it denotes a missing "
        'value, use `reading={"missing": "NA"}`.'
    )


@format_message.register
def _format_requested_non_variable(note: messages.RequestedNonVariable) -> str:
    return f"{note.column} is used because it was selected, although it is {note.reason}."


@format_message.register
def _format_inferred_ordinal(note: messages.InferredOrdinal) -> str:
    example = json.dumps({note.columns[0]: "continuous"}, ensure_ascii=False)
    return (
        f"The numbers in {format_list(note.columns)} are read as ordinal. To change that, declare "
        f"a column continuous or categorical, as in `types={example}`."
    )


@format_message.register
def _format_possible_group_column(note: messages.PossibleGroupColumn) -> str:
    return (
        f"{note.column} may be a grouping variable; consider {_format_group_option(note.column)}."
    )


@format_message.register
def _format_text_among_numbers(note: messages.TextAmongNumbers) -> str:
    return f"{note.column} is read as categorical, because it holds {note.text!r} among numbers."


@format_message.register
def _format_similar_labels(note: messages.SimilarLabels) -> str:
    first, second = note.labels
    return f"In {note.column}, {first!r} and {second!r} are treated as different categories."


@format_message.register
def _format_filled_labels(note: messages.FilledLabels) -> str:
    return (
        f"Each value of {note.column} occurs once, and is carried forward to the blank cells "
        "below it."
    )


@format_message.register
def _format_masked_infinities(note: messages.MaskedInfinities) -> str:
    return f"Infinite values in {format_list(note.columns)} are treated as missing."


@format_message.register
def _format_masked_sentinels(note: messages.MaskedSentinels) -> str:
    descriptions = [
        f"{' and '.join(f'{round(code, 2):.15g}' for code in codes)} in {column}"
        for column, codes in note.sentinels
    ]
    return (
        f"These numbers are read as missing-value codes: {format_list(descriptions)}. If they are "
        'measurements, use `reading={"keep": "codes"}`.'
    )


@format_message.register
def _format_masked_outliers(note: messages.MaskedOutliers) -> str:
    cells = [f"{value:.6g} in row {row + 1:,} of {column}" for column, row, value in note.cells]
    return (
        f"These extreme outliers are treated as missing values: {format_list(cells, 6)}. If they "
        'are valid, use `reading={"keep": "outliers"}`.'
    )


@format_message.register
def _format_dropped_rows(note: messages.DroppedRows) -> str:
    rows, verb = ("1 row", "is") if note.row_count == 1 else (f"{note.row_count:,} rows", "are")
    columns = format_list(note.columns)
    match note.cause:
        case "totals":
            return (
                f"{rows} of totals or averages at the end of the table {verb} excluded. To retain "
                'such rows, use `reading={"keep": "totals"}`.'
            )
        case "duplicates":
            return (
                f"{rows} {verb} excluded as duplicates, such as a faulty join produces. If they "
                'are separate observations, use `reading={"keep": "duplicates"}`.'
            )
        case "empty":
            return f"{rows} with no observed value {verb} excluded."
        case "unlabelled":
            return f"{rows} with no value of {columns} {verb} excluded."
        case "incomplete":
            location = f" in {columns}" if columns else ""
            return f"{rows} with missing values{location} {verb} excluded."


@format_message.register
def _format_incomplete_rows(note: messages.IncompleteRows) -> str:
    verb = "has" if note.incomplete_count == 1 else "have"
    return (
        f"{note.incomplete_count:,} of the {note.row_count:,} rows used {verb} missing values (in "
        f"{format_list(note.columns)}). The analysis assumes that they are missing at random."
    )


@format_message.register
def _format_labelled_codes(note: messages.LabelledCodes) -> str:
    codes = " and ".join(f"{code:.15g} ({label})" for code, label in note.codes)
    return (
        f"Labelled codes outside the scale of {note.column} are treated as missing values: "
        f'{codes}. If they are real, pass `reading={{"keep": "codes"}}`.'
    )
