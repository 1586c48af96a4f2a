"""The English words on which an answer may turn."""

from benchledger.scoring.number_parsing import NUMBER_WORDS, SCALES


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMBERS = word_set(
    """dozen half halve halved twice thrice double doubled triple tripled quadruple quadrupled third
    quarter fourth fifth sixth seventh eighth ninth tenth eleventh twelfth twentieth hundredth
    thousandth"""
).union(NUMBER_WORDS, SCALES)
NEGATIONS = word_set(
    """no not never none nothing nobody nowhere neither nor cannot without except unless false
    incorrect untrue unlikely impossible excluding"""
)
UNITS = word_set(
    """millisecond second minute hour day night week fortnight month year decade century centuries
    inch inches foot feet yard mile meter metre centimeter centimetre millimeter millimetre
    kilometer kilometre acre hectare ounce pound ton tonne gram kilogram milligram liter litre
    milliliter millilitre gallon quart pint cup teaspoon tablespoon dollar cent euro penny pennies
    nickel dime yen rupee percent percentage degree radian celsius fahrenheit kelvin calorie joule
    watt kilowatt volt ampere ohm newton pascal hertz mole byte kilobyte megabyte gigabyte terabyte
    mph kph km cm mm kg mg ml lb oz ft"""
)
RELATIONS = word_set(
    """first last single couple pair every each hourly daily weekly monthly yearly annual annually
    times minus plus square squared cubic cubed divided multiplied more less fewer least most
    greater smaller larger bigger higher lower older younger faster slower longer shorter taller
    heavier lighter greatest smallest largest highest lowest minimum maximum before after above
    below under between increase increased decrease decreased ascending descending positive
    negative equal equally average median total remaining other another either always exactly
    weekday weekend today tomorrow yesterday"""
)
CALENDAR = word_set(
    """monday tuesday wednesday thursday friday saturday sunday january february march april may
    june july august september october november december"""
)
DETERMINERS = word_set(
    "a an the this that these those some any all each every another both my your our their its"
)
PREPOSITIONS = word_set(
    """to for from in on at by with of into onto about around over under up down out off after
    before during since until than as per and or but so if when while because"""
)
FUNCTION_WORDS = (
    DETERMINERS
    | PREPOSITIONS
    | word_set(
        """i you he she it we they his her him them there what which who whom whose where why how is
        are was were be has have had do does did can could would should then now also however
        please hi hello given assuming assume suppose calculate find compute determine give write
        tell show list name explain answer question yes later finally next currently altogether
        together"""
    )
)
ONE_SLIP_APART = word_set(
    """angel angle trial trail causal casual united untied diary dairy quiet sacred scared silver
    sliver marital martial carve crave board broad barely barley bread beard beast least split
    spilt salve slave clam calm complaint compliant conserve converse fried fired tried tired
    dairies diaries forth froth files flies lions loins cloud could bolts blots coast costs
    parental prenatal reserve reverse perfect prefect patrol portal alter later crops corps
    blows bowls skates stakes forms barns brans slats salts spots posts plots pilots"""
)
"""A typo in one of these might spell another word."""


def is_among(word: str, words: frozenset[str]) -> bool:
    """Whatever its case, and also in the plural."""
    word = word.lower()
    return word in words or word.removesuffix("s") in words
