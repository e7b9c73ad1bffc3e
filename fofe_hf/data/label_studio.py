"""Converts Label Studio's JSON, JSON-MIN and CSV exports to flat records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from .fields import START_FIELDS, Record
from .files import ReadOptions

UNANNOTATED_TASKS = "cancelled or unannotated Label Studio tasks left out"
REPEATED_TASKS = "tasks with several annotations, of which the ground truth or the last was taken"
_REGION_FIELDS = {"start", "end", "text"}
_CONTROL_FIELDS = {"labels", "taxonomy", "choices"}


def is_flat_task(record: Record) -> bool:
    """Return whether `record` is from JSON-MIN or CSV, which have a record for each annotation."""
    has_task_fields = "annotation_id" in record and "annotator" in record
    return has_task_fields and record.keys().isdisjoint(START_FIELDS)


def _get_choices(value: Record) -> list[str]:
    """Return the selections of a Choices or Taxonomy control. A taxonomy path is joined by "/"."""
    return [*value.get("choices", ()), *map("/".join, value.get("taxonomy", ()))]


def _is_region(value: object) -> bool:
    return isinstance(value, Mapping) and "start" in value and "end" in value


def _merge_regions(values: Iterable[Record]) -> list[Record]:
    """Return a span for each region, which has a value for each control that applies to it."""
    values_by_region = defaultdict(list)
    for value in filter(_is_region, values):
        values_by_region[value.get("id"), value["start"], value["end"]].append(value)
    spans: list[Record] = []
    for region_values in values_by_region.values():
        labels = [label for value in region_values for label in value.get("labels", ())]
        choices = [choice for value in region_values for choice in _get_choices(value)]
        # A mention with an empty label is counted and dropped later, with its relations.
        spans.append({**region_values[0], "labels": labels or choices or [""]})
    return spans


def convert_task(task: Record, location: str, options: ReadOptions) -> list[Record]:
    """Return the record of a task in the full JSON export, or none if it is not annotated."""
    record = {"id": task.get("id"), **task["data"]}
    strings = [value for value in task["data"].values() if isinstance(value, str)]
    if len(strings) == 1:
        record.setdefault("text", strings[0])
    if not options.annotation:
        return [record]
    annotations = [
        annotation
        for annotation in task.get("annotations") or task.get("completions") or ()
        if not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]
    if not annotations:
        options.diagnostics.add(UNANNOTATED_TASKS, location)
        return []
    if len(annotations) > 1:
        options.diagnostics.add(REPEATED_TASKS, location)
    selected = next((item for item in annotations if item.get("ground_truth")), annotations[-1])
    results = selected["result"]
    values = [
        {"id": result.get("id"), **result["value"]} for result in results if "value" in result
    ]
    relations = [result for result in results if result.get("type") == "relation"]
    labels: object = _merge_regions(values)
    if options.annotation == "label":
        labels = [item for value in values if not _is_region(value) for item in _get_choices(value)]
    # Lists in the task's data are dropped, because their names may be those of label fields.
    record = {name: value for name, value in record.items() if isinstance(value, str | int | None)}
    return [record | {options.label_field or "label": labels, "relations": relations}]


def convert_flat_task(record: Record, location: str, options: ReadOptions) -> list[Record]:
    """Return a JSON-MIN or CSV record with all its controls merged, or none if unannotated."""
    if not options.annotation:
        return [record]
    if record["annotation_id"] in (None, ""):
        options.diagnostics.add(UNANNOTATED_TASKS, location)
        return []
    converted: dict[str, object] = {}
    regions = []
    for name, value in record.items():
        items = value if isinstance(value, list) and value else [value]
        first = items[0] if isinstance(items[0], Mapping) else {}
        if _is_region(first) and (first.keys() & _CONTROL_FIELDS or first.keys() <= _REGION_FIELDS):
            regions += items if options.label_field in (None, name) else []
        elif first.keys() & {"taxonomy", "choices"}:
            converted[name] = _get_choices(first)
        else:
            converted[name] = value
    label_field = options.label_field or "label"
    if options.annotation != "label" and (regions or converted.get(label_field) is None):
        converted[label_field] = _merge_regions(regions)
    return [converted]
