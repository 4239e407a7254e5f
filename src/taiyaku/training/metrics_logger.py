"""Writes log.jsonl, and TensorBoard events if TensorBoard is installed."""

import json
import math
from importlib.util import find_spec
from pathlib import Path
from time import time


class MetricsLogger:
    def __init__(self, path: Path, first_step: int) -> None:
        self.path = path
        self.tensorboard_writer = None
        if find_spec("tensorboard"):
            self.tensorboard_writer = TensorBoardWriter(path.with_name("tensorboard"), first_step)

    def write(self, record: dict[str, float]) -> None:
        json_record = {name: value if math.isfinite(value) else None for name, value in record.items()}
        with self.path.open("a") as log_file:
            log_file.write(json.dumps(json_record) + "\n")
        if self.tensorboard_writer:
            self.tensorboard_writer.write(record)

    def close(self) -> None:
        if self.tensorboard_writer:
            self.tensorboard_writer.close()


class TensorBoardWriter:
    """Uses TensorBoard's own event writer, which imports far faster than torch's `SummaryWriter`."""

    def __init__(self, directory: Path, first_step: int) -> None:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self.event_class = Event
        self.event_writer = EventFileWriter(str(directory))
        # START makes TensorBoard discard what an interrupted run logged after its last checkpoint.
        self.event_writer.add_event(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def write(self, record: dict[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in record.items() if name != "step"]
        self.event_writer.add_event(self.event_class(wall_time=time(), step=record["step"], summary={"value": values}))

    def close(self) -> None:
        self.event_writer.close()
