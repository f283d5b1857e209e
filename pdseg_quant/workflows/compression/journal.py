"""What a search has measured so far, kept in its folder so that it can go on later."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from pdseg_quant.data.files import find_files
from pdseg_quant.engine.inputs import Inputs
from pdseg_quant.engine.run_folder import ELSEWHERE, RunFolder
from pdseg_quant.errors import UserError
from pdseg_quant.outputs import LEDGER, Outputs

log = logging.getLogger(__name__)

JOURNAL, CONFIG = "compress.json", "config.yaml"
CONFIG_HEADING = (
    "# Found by compress. `train_quant` and then `export_model` with this file repeat its result.\n"
)
_SCORES = ("choosing", "held_out", "doubts", "result")

Result = TypeVar("Result")


class Journal:
    """A search's folder: the record of its measurements, its tries and the config that it found."""

    def __init__(self, folder: RunFolder, subject: dict[str, Any]) -> None:
        """`subject` has the settings that the measurements depend on. A folder of another is refused."""
        self._folder, self._path, self.config = folder, folder.path / JOURNAL, folder.path / CONFIG
        self._outputs = Outputs(ELSEWHERE, _is_unrecorded_output, travels=True)
        self._outputs.check([self._path, self.config])
        self._subject = json.loads(json.dumps(subject))
        self._content: dict[str, Any] = _record_in(self._path) or {"subject": self._subject}
        earlier = self._content["subject"]
        changes = [
            f"{key} was {earlier[key]} and is now {value}"
            for key, value in self._subject.items()
            if earlier.get(key, value) != value
        ]
        if changes:
            raise UserError(
                f"{folder.path} holds another search: {'; '.join(changes)}. Restore the settings, or "
                f"{ELSEWHERE}."
            )
        for path in self._tries():
            if not path.is_dir() or (not self._path.exists() and any(path.iterdir())):
                raise UserError(
                    f"{min(find_files(path), default=path)} is in the way: a search needs the name "
                    f"{path.name}, and has no record of writing there. Move it away, or {ELSEWHERE}."
                )
            RunFolder(path).check_is_ours()

    def begin(self, inputs: Inputs) -> None:
        """Keep only the work that was done on `inputs`, and say what has to be done again."""
        if self.config.exists():  # enter it in the ledger, if an earlier release wrote it
            self.write_config(self.config.read_bytes())
        earlier = Inputs.from_json(self._content.get("inputs", {}))
        if changes := self._training_changes(earlier, inputs):
            aside = self._folder.set_aside([*self._tries(), self.config, self._path])
            log.warning(f"The search starts again: {'; '.join(changes)}. Its earlier tries moved to {aside}.")
            self._content = {"subject": self._subject}
        elif "choosing" in self._content and earlier.validation != inputs.validation:
            assert inputs.validation
            news = (
                inputs.validation.change_since(earlier.validation)
                if earlier.validation
                else "was not recorded"
            )
            log.warning(f"The validation list {news}, so the tries are scored again.")
            self._content = {key: value for key, value in self._content.items() if key not in _SCORES}
        self._content["inputs"] = asdict(inputs)
        self._write()

    def try_folder(self, number: int) -> Path:
        return self._folder.path / f"try_{number}"

    def write_config(self, content: bytes) -> None:
        self._outputs.write(self.config, content)

    def once(self, section: str, name: str, measure: Callable[[], Result]) -> Result:
        """What `measure` returns, or returned in an earlier run."""
        if name not in self._content.get(section, {}):
            self._content[section] = {**self._content.get(section, {}), name: measure()}
            self._write()
        result: Result = self._content[section][name]
        return result

    def conclude(self, result: dict[str, Any]) -> None:
        self._content["result"] = result
        self._write()

    def _training_changes(self, earlier: Inputs, inputs: Inputs) -> list[str]:
        assert inputs.train
        changes = [
            f"{key} names another model than before"
            for key, digest in inputs.models.items()
            if earlier.models.get(key, digest) != digest
        ]
        # A journal without inputs is of an earlier release, which kept only the list's length.
        length = self._content["subject"].get("the number of training samples", inputs.train.count)
        before = earlier.train or replace(inputs.train, count=length)
        news = inputs.train.change_since(before)
        return [*changes, f"the training list {news}"] if news else changes

    def _tries(self) -> list[Path]:
        return [
            path for path in self._folder.path.glob("try_*") if path.name.removeprefix("try_").isdecimal()
        ]

    def _write(self) -> None:
        text = json.dumps(self._content, indent=2, ensure_ascii=False, default=str)
        self._outputs.write(self._path, f"{text}\n".encode())


def _record_in(path: Path) -> dict[str, Any] | None:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        return content if content["subject"]["--runtime"] else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _is_unrecorded_output(path: Path) -> bool:
    """Releases before the ledger left no record, so their files are known by what they hold."""
    if path.name == JOURNAL:
        return _record_in(path) is not None
    return not path.with_name(LEDGER).exists() and path.read_bytes().startswith(CONFIG_HEADING.encode())
