"""A shop's agent. It looks up a page for each question, and sends its whole history again at each step."""

import sys

from openai import OpenAI

HOURS = """\
Our shop stands at the end of Mill Lane, between the bakery and the old post office. It has been run by the same family
for three generations. We sell food, toys, beds and brushes for dogs, cats and rabbits, and we are always glad to give
advice. Animals are welcome inside, and there is a bowl of water by the door. You can park in the yard behind the
shop, or leave a bicycle under the apple tree by the gate, where we can see it from the till. The shop opens at nine."""
DELIVERY = """\
We deliver to every street in town and to the villages along the river. Our driver brings each parcel to the door in a
green van, and will carry heavy sacks of food into the kitchen if you ask. If nobody is at home, the parcel is left with
a neighbour, and a card comes through the letterbox to say so. Anything that is the wrong size can be given back to
the driver on the next round, and we will then send another or return your money. Delivery costs three euros."""
TURNS = [
    "My dog is called Biscuit.",
    f"{HOURS}\n\nDoes the shop open at nine?",
    f"{DELIVERY}\n\nDoes delivery cost three euros?",
    "What is my dog called?",
]

client = OpenAI()  # It takes the server's address from OPENAI_BASE_URL.
messages = [{"role": "system", "content": "Answer in five words or fewer."}]
for turn in TURNS:
    messages.append({"role": "user", "content": turn})
    completion = client.chat.completions.create(model=sys.argv[1], messages=messages, temperature=0, max_tokens=80)
    reply = completion.choices[0].message.content
    messages.append({"role": "assistant", "content": reply})
    print("User: ", turn.splitlines()[-1])
    print("Agent:", reply, flush=True)
