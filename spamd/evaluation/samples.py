"""The labelled mail of a replay."""

from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from spamd.config import Settings
from spamd.learning.snapshot import model_for
from spamd.learning.teaching import Study, study
from spamd.ledger.lesson import LABELS
from spamd.mail.message import Message
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import LeftOut, Mail, Unreadable
from spamd.parallel import each_message


class Sample(NamedTuple):
    name: str
    label: int
    study: Study


def read_samples(
    sources: list[Source], names: dict[str, str], settings: Settings
) -> Iterator[Sample | Unreadable | LeftOut]:
    """`names` has a shorter name for some paths."""
    extractor = model_for(settings).extractor

    def studied(mail: Mail, source: Source) -> list[Sample]:
        name = names.get(mail.source, mail.source)
        return [Sample(name, LABELS.index(source.label), study(mail, extractor, former=False))]

    return (sample for sample, _ in each_message(sources, studied, settings.processes))


def restudy(samples: list[Sample], settings: Settings) -> None:
    """Give them the features of another method."""
    extractor = model_for(settings).extractor
    for at, sample in enumerate(samples):
        features = extractor.features(Message.unpack(sample.study.text))
        samples[at] = sample._replace(study=sample.study._replace(features=features))


def arrival(sample: Sample) -> tuple[float, str]:
    """By the top Received header, since spam lies about its Date. Undated mail is shuffled by its identity."""
    message = Message.unpack(sample.study.text)
    for text in (message.header("received").rpartition(";")[2], message.header("date")):
        try:
            if parsed := parsedate_tz(text):
                return mktime_tz(parsed), sample.study.identity
        except ValueError, OverflowError, IndexError:
            pass
    return float("inf"), sample.study.identity
