"""The cases of "time to an answer". Weighing was tuned on others, so these must not be used to tune it."""

import json

TOPIC = "Name the topic of the headline. Reply with one word: sports, politics, science or business."
SPAM = "Is this message spam? Reply with yes or no, and nothing else."
LANGUAGE = "Which language is the text in? Reply with the language's English name alone."
URGENCY = 'Rate how urgent the report is. Reply only with JSON like {"urgency": "low"} or {"urgency": "high"}.'
ORDER = 'Read the order. Reply only with JSON like {"item": "pen", "quantity": 2}.'
PLACE = 'Find the place. Reply only with JSON like {"city": "Lima", "country": "Peru"}.'
BRIEF = "You are a tutor. Answer in one short sentence."


def case(id, system, user, **check):
    return {"id": id, "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}], **check}


def label(id, system, user, word):
    return case(id, system, user, match=rf"(?i)^{word}\.?$")


def fields(id, system, user, **values):
    properties = {name: {"const": value} for name, value in values.items()}
    schema = {"type": "object", "required": list(values), "properties": properties}
    return case(id, system, user, match_schema=json.dumps(schema))


CASES = [
    label("cup", TOPIC, "Late goal sends United to the cup final", "sports"),
    label("comet", TOPIC, "Probe finds amino acids on a comet", "science"),
    label("merger", TOPIC, "Two airlines agree to merge as profits fall", "business"),
    label("prize", SPAM, "You have won a free cruise! Click here to claim it now.", "yes"),
    label("lunch", SPAM, "Are we still meeting for lunch on Friday?", "no"),
    label("french", LANGUAGE, "Il pleut depuis ce matin.", "French"),
    label("german", LANGUAGE, "Der Zug kommt heute zu spät.", "German"),
    fields("outage", URGENCY, "The payment system is down for every customer.", urgency="high"),
    fields("typo", URGENCY, "There is a small typo on the careers page.", urgency="low"),
    fields("lamps", ORDER, "Please send me three lamps.", quantity=3),
    fields("chair", ORDER, "I would like one chair.", item="chair", quantity=1),
    fields("eggs", ORDER, "A dozen eggs, please.", quantity=12),
    fields("kyoto", PLACE, "We spent April among the temples of Kyoto.", city="Kyoto", country="Japan"),
    fields("porto", PLACE, "Her flight lands in Porto at noon.", city="Porto", country="Portugal"),
    case("canada", BRIEF, "What is the capital of Canada?", match="Ottawa"),
    case("planet", BRIEF, "Which planet is the largest?", match="Jupiter"),
    case("hexagon", BRIEF, "How many sides does a hexagon have?", match=r"(?i)\b(six|6)\b"),
    case("gold", BRIEF, "What is the chemical symbol of gold?", match=r"\bAu\b"),
    case("product", BRIEF, "What is seven times eight?", match="56|fifty-six"),
    case("hamlet", BRIEF, "Who wrote Hamlet?", match="Shakespeare"),
]
FREE = [
    case("letter", "You are a helpful assistant.", "Write a note to thank a neighbour.", not_match="(?i)sorry"),
    case("story", "You are a helpful assistant.", "Tell a story about a lighthouse.", match="(?i)storm"),
]
