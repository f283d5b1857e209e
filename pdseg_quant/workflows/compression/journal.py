"""What a search has measured so far, kept in its folder so that it can go on later."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing_file

JOURNAL = "compress.json"

Result = TypeVar("Result")


class Journal:
    def __init__(self, folder: Path, subject: dict[str, Any]) -> None:
        """`subject` is all that the measurements depend on. A journal of another subject is refused."""
        self._path = folder / JOURNAL
        subject = json.loads(json.dumps(subject))
        self._content: dict[str, Any] = self._read() if self._path.exists() else {"subject": subject}
        earlier = self._content["subject"]
        changes = [
            f"{key} was {earlier[key]} and is now {value}"
            for key, value in subject.items()
            if earlier.get(key, value) != value
        ]
        if changes:
            raise UserError(
                f"{folder} holds another search: {'; '.join(changes)}. Restore the settings, or choose "
                "another TRAIN.MODEL_SAVE_DIR."
            )
        self._write()

    def knows(self, section: str, name: str) -> bool:
        return name in self._content.get(section, {})

    def once(self, section: str, name: str, measure: Callable[[], Result]) -> Result:
        """What `measure` returns, or returned in an earlier run."""
        if not self.knows(section, name):
            self._content[section] = {**self._content.get(section, {}), name: measure()}
            self._write()
        result: Result = self._content[section][name]
        return result

    def conclude(self, result: dict[str, Any]) -> None:
        self._content["result"] = result
        self._write()

    def _read(self) -> dict[str, Any]:
        try:
            content = json.loads(self._path.read_bytes())
            return {**content, "subject": dict(content["subject"])}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{self._path} is not the record of a search ({error}). Choose another TRAIN.MODEL_SAVE_DIR."
            ) from None

    def _write(self) -> None:
        with replacing_file(self._path) as draft:
            draft.write_text(
                json.dumps(self._content, indent=2, ensure_ascii=False, default=str) + "\n", encoding="utf-8"
            )
