"""Made-up people whose histories crowd around every boundary in the rules."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from tests.linkage.plain_rules import anniversary

HES_END, DEATHS_END = date(2024, 3, 31), date(2024, 9, 30)

DIAGNOSES = [
    *["I210", "I219", "I220", "I229"] * 3,
    *["I600", "I619", "I639", "I64X"] * 2,
    *["I200"] * 5,
    *("I201", "I199", "I230", "I590", "I620", "I650", "I252", "K409", "R074", "R074"),
]
PROCEDURES = [f"K{n}1" for n in (39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 74, 75, 76)]
CAUSES = [*["I219", "I229", "I64", "I639", "I609", "I619"] * 2, "I00", "I99", "H95", "J00", "C349"]
METHODS = [
    "11",
    "11",
    "20",
    "21",
    "22",
    "23",
    "24",
    "25",
    "26",
    "27",
    "28",
    "29",
    "2A",
    "2B",
    "2C",
    "2D",
    "80",
    "81",
    "82",
]
PLACES = ["19"] * 8 + ["50", "51", "52", "53", "54"]
GAPS = [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 27, 28, 29, 30, 31]


@dataclass
class Episode:
    start: date | None
    end: date
    diagnoses: list[str]
    key: str = "1"
    admitted: date | None = None
    status: str = "3"
    order: int = 1
    provider: str = "RD800"
    method: str = "21"
    source: str = "19"
    destination: str = "19"
    discharge: str = "1"
    procedures: list[tuple[str, date | None]] = field(default_factory=list)


@dataclass
class Death:
    died: date | None
    registered: date | None
    cause: str = "C349"
    mentions: list[str] = field(default_factory=list)


@dataclass
class Person:
    tested: date = date(2010, 6, 15)
    born: date = date(1945, 3, 14)
    episodes: list[Episode] = field(default_factory=list)
    deaths: list[Death] = field(default_factory=list)
    traced: bool = True
    removal: tuple[str, date | None] = ("", None)
    formal_death: date | None = None
    """Any day in the month of a formal death in Demographics."""


def crowded_person(random):
    def near(day):
        return day + timedelta(random.randint(-1, 1))

    def sometimes(one_in):
        return random.randrange(one_in) == one_in - 1

    tested = random.choice(
        [date(2003, 1, 10), date(2004, 2, 29), date(2003, 9, 30), date(2014, 3, 31)]
    )
    tested = near(HES_END) if sometimes(40) else tested
    landmarks = [
        tested,
        tested,
        HES_END,
        DEATHS_END,
        *(anniversary(tested, n) for n in (1, 3, 5, 10, 20)),
    ]
    anchor = near(random.choice([day for day in landmarks if day <= DEATHS_END]))
    person = Person(tested, near(anniversary(tested, -18)) if sometimes(15) else date(1945, 3, 14))
    start = end = anchor - timedelta(random.choice([0, 0, 0, 3, 28]))
    theme = random.choice([DIAGNOSES, DIAGNOSES[:12], DIAGNOSES[12:20]])
    for number in range(random.randint(0, 5)):
        episode = _episode(random, start, theme, str(number + 1))
        if person.episodes and sometimes(4):
            episode.admitted = random.choice(person.episodes).admitted
        person.episodes.append(episode)
        if sometimes(10):
            repeat = replace(
                episode, end=episode.end + timedelta(1), diagnoses=[random.choice(theme)]
            )
            person.episodes.append(repeat)
        end = episode.end
        start = random.choice([start, end]) + timedelta(random.choice(GAPS))
    died = random.choice([start, start, end]) + timedelta(random.choice([-1, 0, 0, 0, 1, 2]))
    for _ in range(random.choice([0, 0, 1, 1, 1, 2])):
        mentions = [random.choice(CAUSES) for _ in range(random.randint(0, 3))]
        death = Death(died, died + timedelta(random.randint(0, 1)), random.choice(CAUSES), mentions)
        death.died = None if sometimes(15) else near(died) if person.deaths else died
        death.registered = None if sometimes(15) else death.registered
        person.deaths.append(death)
    person.traced = not sometimes(10)
    if sometimes(5):
        person.removal = (random.choice(["EMB", "SCT", "NIT", "DEA", "TRA", "ORR"]), near(anchor))
    person.formal_death = near(anchor) if sometimes(12) else None
    return person


def create_interleaved_person(random):
    """A person whose spells at three providers overlap within two months."""
    person = Person()
    origin = person.tested + timedelta(random.choice([-10, 1]))
    for number in range(random.randint(3, 8)):
        start = origin + timedelta(random.choice([0, 1, 2, 2, 4, 28, 30, 31, 32, 60]))
        episode = _episode(random, start, DIAGNOSES, str(number + 1))
        episode.admitted = random.choice([origin, origin, start, None])
        episode.provider = random.choice(["RD800", "RD800", "RTH00", "RAA00"])
        episode.discharge = random.choice("1189")
        person.episodes.append(episode)
    return person


def _episode(random, start, theme, key):
    end = start + timedelta(random.choice([0, 1, 2, 2, 27, 28, 30]))
    operations = [start, end, start - timedelta(1), end + timedelta(1), None]
    return Episode(
        start,
        end,
        [random.choice(random.choice([theme, DIAGNOSES])) for _ in range(random.randint(1, 2))],
        key=random.choice([key] * 9 + ["1.2E+11"]),
        admitted=random.choice([start, start, start, None, start - timedelta(1)]),
        status=random.choice("3" * 15 + "1"),
        order=random.randint(1, 2),
        provider=random.choice(["RD800", "RD800", "RTH00"]),
        method=random.choice(METHODS),
        source=random.choice(PLACES),
        destination=random.choice([*PLACES, "78", "79"]),
        discharge=random.choice("1111113457889"),
        procedures=[
            (random.choice(PROCEDURES), random.choice(operations))
            for _ in range(random.choice([0, 0, 1, 2]))
        ],
    )
