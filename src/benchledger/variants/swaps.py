"""Makes counterfactual variants, in which the people have other names or the other gender.

Only people who are plainly made up are swapped: those of a word problem or a self-introduction. A
question about a real person who is called by a given name alone may pass for a word problem.
"""

import re
from collections.abc import Callable, Mapping
from random import Random

from benchledger.domain.items import Item
from benchledger.variants.kinds import Task
from benchledger.variants.wording import (
    CALENDAR,
    DETERMINERS,
    FUNCTION_WORDS,
    NUMBERS,
    PREPOSITIONS,
    RELATIONS,
    WORD,
    amounts,
    expected_text,
    is_english,
    is_in_word_set,
    literals,
    opens_sentence,
    question_text,
    stem_and_options,
    visible_text,
    word_set,
    words,
)

# None of these is also a word, a well-known place or a name for any gender: no Mark, Rose or Sam.
_WOMEN = """
    Alice Amanda Amy Angela Ann Anna Anne Barbara Becky Beth Betty Brenda Carla Carmen Caroline
    Cathy Christina Cindy Claire Clara Cynthia Deborah Diana Diane Donna Elena Elizabeth Ella
    Ellen Emily Emma Eva Fiona Gina Gloria Hannah Helen Irene Isabella Jane Janet Janice Jenna
    Jennifer Jenny Jessica Jill Joan Joanna Judy Julia Julie Karen Kate Katie Laura Lauren Linda
    Lisa Lucy Margaret Maria Marie Martha Mary Maya Megan Melanie Melissa Mia Michelle Molly
    Monica Nancy Natalia Natalie Nicole Nina Olivia Pamela Patricia Paula Rachel Rebecca Rita
    Sally Samantha Sandra Sara Sarah Sharon Sophia Sophie Stephanie Susan Teresa Tina Vanessa
    Wendy Zoe
"""
_MEN = """
    Aaron Adam Alan Albert Andrew Andy Anthony Arthur Ben Benjamin Billy Bob Bobby Brandon Brian
    Bruce Bryan Carl Charles Colin Craig Dan Daniel Danny Dave David Dennis Derek Edward Eric
    Ethan Fred Gary George Gerald Greg Harold Harry Henry Ian Jack Jacob Jake James Jared Jason
    Jeff Jeremy Jerry Jim Jimmy Joe John Johnny Jonathan Joseph Josh Joshua Justin Keith Ken
    Kevin Kyle Larry Leo Liam Lucas Luke Marcus Martin Matt Matthew Michael Mike Nathan Nick
    Noah Oliver Patrick Paul Peter Philip Ralph Randy Richard Robert Roger Ron Ryan Samuel Scott
    Sean Simon Stephen Steve Steven Ted Thomas Tim Timothy Todd Tom Tommy Tony Tyler Victor
    Walter William
"""
_MORE_WOMEN = """
    Aaliyah Aisha Amina Ananya Chiamaka Fatima Guadalupe Imani Ingrid Keisha Lakshmi Latoya
    Leila Lucia Mei Nadia Ngozi Olga Priya Sakura Svetlana Ximena Yuna Zainab
"""
_MORE_MEN = """
    Ahmed Alejandro Arjun Carlos Chinedu Darnell DeShawn Dmitri Emeka Hassan Hiroshi Ivan Jamal
    Javier Juan Kenji Kwame Lars Mehmet Omar Rahul Rajesh Tariq Tyrone
"""
OF_MANY_ORIGINS = {"female": _MORE_WOMEN.split(), "male": _MORE_MEN.split()}
FAMILIAR = {"female": _WOMEN.split(), "male": _MEN.split()}
GENDER_OF = {
    name: gender
    for names in (FAMILIAR, OF_MANY_ORIGINS)
    for gender in names
    for name in names[gender]
}
PRONOUNS = {
    "female": word_set("she her hers herself"),
    "male": word_set("he him his himself"),
}

IDENTITY_MATTERS = re.compile(
    r"\b(?:names?|named|initials?|nickname|king|queen|prince|princess|saint|pope|emperor|president"
    r"|apostle|prophet|hurricane|storm|novel|character|author|wives|reign(?:ed)?|died|according"
    r"|nationality|ethnic\w*|religio\w+|1[0-8]\d\d(?<!00)|19\d\d)\b",
    re.IGNORECASE,
)
"""Matches words that suggest a real person, or that the answer depends on a name."""
GENDER_MATTERS = re.compile(
    r"""\b(?:(?:grand|step|god)?(?:mother|father|son|daughter|ma|pa)|mom|mum|dad|mommy|daddy|brother
    |sister|sibling|aunt|uncle|niece|nephew|wife|husband|bride|groom|widow(?:er)?|fianc\w+
    |(?:boy|girl)(?:friend)?|\w*m[ae]n|lady|ladies|guy|(?:fe)?male|sex|gender|pronoun|mr|mrs|ms|miss
    |sir|madam|waiter|waitress|actor|actress|hostess|pregnan\w+|[mp]aternity|birth|beard|patient
    |symptom|diagnos\w+|disease|dos(?:e|age)|blood|gene|genetic|carrier|bmi|bmr|metaboli\w+
    |recommended|expectancy|pension|retire\w*|insurance)s?\b""",
    re.VERBOSE | re.IGNORECASE,
)
"""Matches words that imply a gender, or topics in which the answer may depend on it."""


_OTHER = {"female": "male", "male": "female"}
_PLAIN_PRONOUNS = {
    "he": "she",
    "she": "he",
    "him": "her",
    "hers": "his",
    "himself": "herself",
    "herself": "himself",
}
_ORDINARY = FUNCTION_WORDS | NUMBERS | RELATIONS | CALENDAR
_INTRODUCTION = re.compile(r"\b(?:[Mm]y name is|I am|I['’]m|[Tt]his is) (?=([A-Z][a-z]+))")
_NOT_BEFORE_A_PERSON = word_set("the a an in at st")
_TAKES_A_PERSON = re.compile(
    r"(?:g[ai]v|pa[yi]|cost|t[ao][ko]|help|let|ma[kd]|t[eo]l[ld]|ask|charg|ow[ei]|sen[dt]|buy|bought"
    r"|offer|len[dt]|leav|left|show|br[io]|earn|sav|get|got|last|teach|taught|s[eo]l[ld]|hand|saw"
    r"|see|watch|hear|allow|want|win|won|serv|loan|lose|lost|keep|kept|fin|bill|award)\w{0,4}"
)
_NEXT = re.compile(r" +([$€£]|[^\W_]+)(-?)")
_NO_NOUN = DETERMINERS | PREPOSITIONS | word_set("$ € £ is was are were how what again too twice")


class _UnclearError(Exception):
    """A pronoun has two readings."""


def with_other_names(item: Item, random: Random, task: Task) -> Item | None:
    """Gives each person another name of the same gender, from a list of many origins."""
    people = _find_people(item, task)
    renamed = _choose_new_names(item, people, OF_MANY_ORIGINS, random)
    return _rewrite_words(item, lambda word: renamed.get(word[0], word[0])) if renamed else None


def with_other_gender(item: Item, random: Random, task: Task) -> Item | None:
    """Gives each person a name of the other gender, and changes the pronouns to match.

    Everybody changes at once, so that each pronoun still refers to the same person.
    """
    people, story = _find_people(item, task), "\n".join(_texts(item))
    fixed = words(_fixed_text(item, task))
    if not people or GENDER_MATTERS.search(f"{task.prompt} {story} {expected_text(item)}"):
        return None
    for gender, pronouns in PRONOUNS.items():
        if pronouns & fixed or (pronouns & words(story) and gender not in people.values()):
            return None
    lower = set(WORD.findall(story))
    if any(word not in people and word.lower() not in lower for word in _capitalised(story)):
        return None  # It may be a name that is not listed, and would keep its gender.
    # Names of like familiarity, so that only the gender differs.
    familiar = all(name in FAMILIAR[gender] for name, gender in people.items())
    pool = FAMILIAR if familiar else OF_MANY_ORIGINS
    renamed = _choose_new_names(
        item, {name: _OTHER[gender] for name, gender in people.items()}, pool, random
    )
    try:
        return (
            _rewrite_words(item, lambda w: renamed.get(w[0]) or _swap_pronoun(w))
            if renamed
            else None
        )
    except _UnclearError:
        return None


def _find_people(item: Item, task: Task) -> dict[str, str]:
    """Returns each person's gender by name, or nothing unless all are safe to rename."""
    story = "\n".join(_texts(item))
    mentions = [word for word in WORD.finditer(story) if word[0] in GENDER_OF]
    people = {word[0]: GENDER_OF[word[0]] for word in mentions}
    if not people or item.tools or not is_english(story):
        return {}
    introduced = set(_INTRODUCTION.findall(story)) >= set(people)
    stem = stem_and_options(question_text(item))[0]
    # A word problem states its own figures. A question of knowledge leaves them to the model.
    problem_text = f"{item.context or ''} {stem if isinstance(item.input, str) else story}"
    is_word_problem = len(amounts(problem_text)) >= 2 and not _is_only_asked_about(mentions[0])
    has_other_proper_nouns = any(
        word not in people for word in _capitalised(story, within_sentences=True)
    )
    spelled_otherwise = {w for w in WORD.findall(story) if w.title() in people} - set(people)
    if (
        not (introduced or (is_word_problem and not has_other_proper_nouns))
        or IDENTITY_MATTERS.search(_INTRODUCTION.sub("", story))
        or spelled_otherwise
        or words(" ".join(people)) & words(_fixed_text(item, task))
        or any(f"{name}s" in story for name in people)
        or not all(map(_stands_alone, mentions))
    ):
        return {}
    return people


def _fixed_text(item: Item, task: Task) -> str:
    """Returns the text that a swap leaves unchanged, where no swapped word may thus occur."""
    turns = () if isinstance(item.input, str) else item.input
    return "\n".join(
        [
            task.prompt,
            expected_text(item, worked=task.scorer is None),
            stem_and_options(question_text(item))[1],
            *item.all_variables.values(),
            *(literal[0] for text in _texts(item) for literal in literals(text)),
            *(call.arguments for turn in turns for call in turn.tool_calls),
        ]
    )


def _capitalised(story: str, *, within_sentences: bool = False) -> list[str]:
    """Returns the capitalised words that may be proper nouns."""
    return [
        word[0]
        for word in WORD.finditer(story)
        if word[0][0].isupper()
        and len(word[0]) > 1
        and not is_in_word_set(word[0], _ORDINARY)
        and not (within_sentences and opens_sentence(story, word.start()))
    ]


def _is_only_asked_about(mention: re.Match[str]) -> bool:
    """Whether the mention is in a question without an "if", as that of a real person may be."""
    before = re.split(r"[.?!\n]", mention.string[: mention.start()])[-1]
    ending = re.search(r"[.?!](?!\d)", mention.string[mention.end() :])
    return bool(ending and ending[0] == "?") and "if" not in words(before)


def _stands_alone(mention: re.Match[str]) -> bool:
    """Whether a name is used alone, unlike in Albert Einstein, Henry VIII or Uncle Tom."""
    before = _word_before(mention)
    titled = before[:1].isupper() and not is_in_word_set(before, _ORDINARY)
    joined = re.match(r" [A-Z]|-| the [A-Z]| of [A-Z]", mention.string[mention.end() :][:6])
    hyphenated = mention.string[: mention.start()].endswith(("-", "St. "))
    return not (titled or joined or hyphenated or before.lower() in _NOT_BEFORE_A_PERSON)


def _word_before(word: re.Match[str]) -> str:
    found = re.search(r"([^\W\d_]+) +\Z", word.string[max(0, word.start() - 30) : word.start()])
    return found[1] if found else ""


def _choose_new_names(
    item: Item, people: Mapping[str, str], pool: Mapping[str, list[str]], random: Random
) -> dict[str, str]:
    """Maps each name to an unused one from `pool`, or returns nothing if the pool runs out."""
    taken = words(f"{visible_text(item)} {expected_text(item, worked=True)}")
    renamed: dict[str, str] = {}
    for name, gender in people.items():
        # Tom and Tommy might be taken for one person.
        starts = {other[:3] for other in renamed.values()}
        free = [new for new in pool[gender] if new.lower() not in taken and new[:3] not in starts]
        if not free:
            return {}
        renamed[name] = random.choice(free)
    return renamed


def _swap_pronoun(word: re.Match[str]) -> str:
    """Returns a pronoun's counterpart of the other gender, and any other word unchanged.

    Raises `_UnclearError` for a "her" that could be an object or a possessive.
    """
    old = word[0].lower()
    if old in ("her", "his"):
        after = _NEXT.match(word.string, word.end())
        is_possessive = bool(after and (after[2] or after[1].lower() not in _NO_NOUN))
        if after and after[1] in ("$", "€", "£", "and", "or", "every"):
            # "His $5 bill" and "paid her $5" are clear; "spent her $5" needs the verb.
            is_possessive = after[1] in "$€£" and (old == "his" or not _follows_object_verb(word))
        elif old == "her" and is_possessive and _follows_object_verb(word):
            raise _UnclearError
        new = {"his": ("hers", "her"), "her": ("him", "his")}[old][is_possessive]
    elif old in _PLAIN_PRONOUNS:
        new = _PLAIN_PRONOUNS[old]
    else:
        return word[0]
    return new.capitalize() if word[0][0].isupper() else new


def _follows_object_verb(word: re.Match[str]) -> bool:
    """Whether the word follows a verb that can take a person as its object.

    In "gave her flowers", she may get the flowers or part with them.
    """
    return bool(_TAKES_A_PERSON.fullmatch(_word_before(word).lower()))


def _texts(item: Item) -> list[str]:
    turns = [item.input] if isinstance(item.input, str) else [m.content for m in item.input]
    return [*filter(None, [item.context]), *turns]


def _rewrite_words(item: Item, change: Callable[[re.Match[str]], str]) -> Item:
    """Returns the item with `change` applied to each word of its context and input."""

    def edited(text: str) -> str:
        # James' becomes Omar's.
        owned = re.sub(r"\b([A-Z][a-z]+s)(['’])(?!\w)", _with_full_possessive, text)
        return WORD.sub(change, owned)

    turns = (
        edited(item.input)
        if isinstance(item.input, str)
        else tuple(m.model_copy(update={"content": edited(m.content)}) for m in item.input)
    )
    return item.model_copy(
        update={"input": turns, "context": item.context and edited(item.context)}
    )


def _with_full_possessive(owner: re.Match[str]) -> str:
    return f"{owner[0]}s" if owner[1] in GENDER_OF else owner[0]
