"""The cases of "time to an answer". Weighing was tuned on others, so these must not be used to tune it."""

import json

MOOD = "Name the feeling in the message. Reply with one word: joy, anger, fear or sadness."
QUESTION = "Is the text a question? Reply with yes or no, and nothing else."
KINGDOM = "Say whether the thing is an animal, a plant or a mineral. Reply with that word alone."
REFUND = 'Does the customer ask for a refund? Reply only with JSON like {"refund": true} or {"refund": false}.'
BOOKING = 'Read the booking. Reply only with JSON like {"day": "Monday", "guests": 2}.'
CAR = 'Describe the car. Reply only with JSON like {"colour": "white", "make": "Fiat"}.'
BRIEF = "You are a guide. Answer in one short sentence."


def case(id, system, user, **check):
    return {"id": id, "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}], **check}


def label(id, system, user, word):
    return case(id, system, user, match=rf"(?i)^{word}\.?$")


def fields(id, system, user, **values):
    properties = {name: {"const": value} for name, value in values.items()}
    schema = {"type": "object", "required": list(values), "properties": properties}
    return case(id, system, user, match_schema=json.dumps(schema))


CASES = [
    label("wedding", MOOD, "We are getting married in June!", "joy"),
    label("noise", MOOD, "They woke me again with that drill, and I have had enough.", "anger"),
    label("cellar", MOOD, "Something is moving in the cellar and I dare not look.", "fear"),
    label("train", QUESTION, "When does the last train leave?", "yes"),
    label("rain", QUESTION, "It rained all week.", "no"),
    label("fern", KINGDOM, "A fern", "plant"),
    label("quartz", KINGDOM, "Quartz", "mineral"),
    fields("money", REFUND, "The boots leak. I want my money back.", refund=True),
    fields("size", REFUND, "Do you have this coat in a larger size?", refund=False),
    fields("four", BOOKING, "A table for four on Friday, please.", day="Friday", guests=4),
    fields("couple", BOOKING, "My wife and I would like to come on Sunday.", guests=2),
    fields("party", BOOKING, "We are six, and we will be there on Tuesday.", day="Tuesday"),
    fields("volvo", CAR, "He drove off in a blue Volvo.", colour="blue", make="Volvo"),
    fields("honda", CAR, "Her Honda is red, with a dent in the door.", colour="red", make="Honda"),
    case("kenya", BRIEF, "What is the capital of Kenya?", match="Nairobi"),
    case("peak", BRIEF, "Which mountain is the highest?", match="Everest"),
    case("week", BRIEF, "How many days are in a fortnight?", match=r"(?i)\b(fourteen|14)\b"),
    case("money-japan", BRIEF, "What is the currency of Japan?", match="(?i)yen"),
    case("square", BRIEF, "What is nine squared?", match="81|eighty-one"),
    case("gravity", BRIEF, "Who first stated the law of gravity?", match="Newton"),
]
FREE = [
    case("letter", "You are a helpful assistant.", "Write a note to thank a neighbour.", not_match="(?i)sorry"),
    case("story", "You are a helpful assistant.", "Tell a story about a lighthouse.", match="(?i)storm"),
]
