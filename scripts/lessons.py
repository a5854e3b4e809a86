"""Write the two trees of `tokenwalk learn`: `python scripts/lessons.py`.

A key in a note stands in brackets, and tests/tui/test_scenes.py presses it and looks for the note's figures.
It also checks that no term is on the screen before a note has explained it.
"""

from pathlib import Path

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import GREEDY, Walk, draw_walks
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.tree.node import Node, Scene
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.load import Choice, load_model


class Lesson:
    def __init__(self, name: str) -> None:
        self.name, self.model, self.count = name, load_model(Choice(name)), 0
        self.unexplained: list[str] = []  # the parts of the screen that the next scenes hide
        self.tree = Tree(self.model.identity, Sampler(seed=1))
        self.tree.bind(self.model.identity, self.model.vocabulary)

    def place(self, text: str) -> Node:
        return self.tree.extend(self.tree.root, self.model.vocabulary.encode(text), "prompt")

    def greedy(self, node: Node, length: int) -> Node:
        walk = Walk(0)
        list(draw_walks(Predictor(self.model), Text(node.ids(), node.depth), GREEDY, [walk], length))
        for token in walk.tokens:
            node = self.tree.add(node, token, "drawn", GREEDY)
        return node

    def scene(self, node: Node, title: str, note: str, settings: dict[str, float] | None = None, **view: str) -> None:
        self.count += 1
        view |= {"hide": " ".join(self.unexplained)} if self.unexplained else {}
        scene = Scene(" ".join(note.split()), self.tree.sampler.updated(settings or {}), view, self.count, title)
        self.tree.set(node, "bookmark", "")
        self.tree.set(node, "scenes", (*node.scenes, scene))

    def write(self, start: Node) -> None:
        self.tree.move(start)
        Path(__file__).parents[1].joinpath("tui", "lessons", f"{self.name}.json").write_text(native.write(self.tree))


def toy() -> None:
    lesson = Lesson("toy")
    eating, scene = lesson.place("Aurore likes eating"), lesson.scene
    lesson.unexplained = ["tree", "sampler", "entropy"]
    scene(
        eating,
        "What comes next",
        """A language model reads a text, the prompt, and gives each word or piece of a word, a token, its probability
        of coming next. This one is made up: bread has 43.0% and shark 0.500%. Press the keys in brackets: [↓] looks
        down the list, and [)] goes to the next scene.""",
    )
    scene(
        eating,
        "Tokens",
        """A model reads tokens, not letters, and knows each by a number: its id. Press [C] [4] to see the prompt as
        ids. The · is a space, which belongs to the word after it. The token <end> ends a text.""",
    )
    scene(
        eating,
        "Logprobs",
        """One chance can be written in several ways. Press [%] [3]: shark is 1 in 200. Press [%] [4] for logprobs, the
        natural logs that APIs give: bread is -0.84 and shark -5.30. Zero is certain, and lower is rarer.""",
    )
    scene(
        eating,
        "A whole text",
        """A text's probability is the product of its tokens'. Press [v] to select a span, and [↓] [Enter]×2 to take two
        tokens: 0.350 × 0.800 = 0.280, and the logprobs -1.05 and -0.22 simply add up to -1.27. Perplexity says it
        per token: like a choice among 1.89.""",
    )
    lesson.unexplained.remove("tree")
    scene(
        eating,
        "A random walk",
        """Writing is a random walk: draw a token by its chance, add it, and ask again. Press [Space]×2. The heavy line
        in the Tree is the walk, and around each step are the tokens that were not drawn. Press [←]×2 [↓]×2 [Enter] to
        take another: the old walk stays, as a branch.""",
    )
    lesson.unexplained.remove("sampler")
    scene(
        eating,
        "Temperature",
        """A sampler changes the chances before the draw, and its seed makes the draws repeatable. Its first control is
        temperature. Press [-]×5, down to 0.5, and watch the Tree: bread grows from 43% to 55%, and the rare words
        fade. Above 1 it flattens them instead.""",
    )
    scene(
        eating,
        "Top-k",
        """Top-k keeps only the k likeliest tokens. Press [+]×3, for a k of 3. The survivors are scaled up, so that
        they again sum to one: 45.7%, 37.2% and 17.0%. Rabbit can no longer be drawn at all.""",
        control="top-k",
    )
    scene(
        eating,
        "Top-p",
        """Top-p adds up the likeliest tokens until the sum reaches p, and cuts the rest. For 0.8 it takes three, which
        make 94.0%. Press [-] for 0.75: two make 78.0%, and become 55.1% and 44.9%. The Tree strikes
        out pizza. Unlike top-k, it keeps more where the model is unsure.""",
        {"top-p": 0.8},
        control="top-p",
    )
    scene(
        eating,
        "Greedy",
        """At temperature 0 the sampler is greedy: it always takes the top token. Press [c]: at each step the Tree
        strikes out all the others. The Prompt's lower edge gives this whole sentence 10.7%. Each step was the
        likeliest, but is the sentence?""",
        {"temperature": 0},
    )
    scene(
        eating,
        "The likeliest text",
        """No. Press [w] [Tab]×3 [Enter] for an exact search. "cheese." has 28.0%. Press [Enter] to see why in the
        Tree: cheese has 35% to bread's 43%, but then the full stop has 80%. Greedy never looks that far ahead.""",
    )
    scene(
        eating,
        "Best of N",
        """A real model has far too many texts to search. Best of N just draws several walks and keeps the likeliest.
        Press [w] [Enter]: a few draws find "cheese.", with its logprob of -1.27, and so beat greedy.""",
    )
    scene(
        eating,
        "Loops",
        """Greedy text can loop. Press [↓]×2 [Enter] to take pizza, and [Space]×9 to draw token by token. "and more
        pizza" leads back to itself, and a sampler without randomness has no way out.""",
        {"temperature": 0},
    )
    scene(
        eating,
        "Logits",
        """Inside, a model gives each token a raw score, its logit. Only the gaps between logits count: adding 1 to one
        multiplies its odds by e. Here they are just the logprobs; GPT-2's can lie near -100. Press [↓] [B] to add 2 to
        the logit of cheese: 35% becomes 80%.""",
    )
    scene(
        eating,
        "Penalties",
        """A penalty is taken off a token's logit for each time it was used. Press [↓]×2 [Enter] [Space]×3 to go round
        once: "and" falls from -0.36 to -1.16, still above the full stop. Press [+] for 0.9: at -1.26 it loses. Press
        [Space], and the loop is over.""",
        {"temperature": 0, "frequency-penalty": 0.8},
        control="frequency-penalty",
    )
    scene(
        eating,
        "The end of part one",
        """That is all of sampling. This tree is your own copy: the command :edit-table changes its weights. Press [)]
        for the second part, which tries the same ideas on a real model, GPT-2.""",
        then="gpt2",
    )
    lesson.write(eating)


def gpt2() -> None:
    lesson = Lesson("gpt2")
    once, scene = lesson.place("Once upon a"), lesson.scene
    scene(
        once,
        "A real model",
        """GPT-2 learnt its table of fifty thousand tokens from the web, and reads up to 1,024 at once: its context. It
        gives "time" 17.7%. Entropy says how unsure it is: 8.5 bits are like some 350 equal choices. Press [PgDn]×3 for
        the long tail: every token has some chance.""",
    )
    scene(
        once,
        "The start token",
        """Articles say that "time" has over 90 percent here. They put a start token first, which tells the model that
        a text begins; without it, these words could be from anywhere. Press [:bos] [Enter] to add it, and "time" has
        99.2%.""",
    )
    scene(
        lesson.place("Aurore likes eating"),
        "Pieces of words",
        """Real tokens are pieces of words. Press [C] [4]: a rare name is cut up, and a common word is whole. This is
        why models are poor at spelling.""",
    )
    cat = lesson.place("The cat sat")
    loop = lesson.greedy(cat, 36)
    scene(
        loop,
        "A real loop",
        """This text is greedy, and it has fallen into a loop. Its colours show each token's probability: every repeat
        makes the next one surer. Press [←]×6 and watch the top candidate.""",
        {"temperature": 0},
    )
    scene(
        loop,
        "A repetition penalty",
        """Now a repetition penalty of 1.3 is on. Press [r] to draw the same stretch again, still greedily. The Tree
        shows where the penalty first changed the choice.""",
        {"temperature": 0, "repetition-penalty": 1.3},
        control="repetition-penalty",
    )
    scene(
        cat,
        "Writing",
        """Most writing uses some randomness, with the tail cut off: here, top-p 0.9. Press [S] for whole sentences,
        [↓] to preview one, and [Enter] to take it.""",
        {"top-p": 0.9},
        control="top-p",
    )
    captain = lesson.place(
        "The ferry leaves at noon. Tickets cost nine euros. The captain is called Morgan. Dogs are welcome on deck. "
        "The name of the captain is"
    )
    scene(
        captain,
        "Why that token",
        """Why does "Morgan" have 14.3%? Press [y]. Each sentence is deleted in turn, and the model is asked again:
        without the underlined one, it has 0.00908%. The model copies from its context. Press [Enter] to try that
        deletion as a branch.""",
    )
    scene(
        captain,
        "Layers",
        """Inside, the text passes through 12 blocks, or layers. Press [y] [Tab] to see what the model would say if it
        ended after each. The early ones, a rough reading, offer any word that can follow "is". "Morgan" leads only
        from block 11, with 39.3%.""",
    )
    scene(
        once,
        "The end",
        """The lesson ends here. Press [Esc] to put this note away. Then e edits the text, ? lists the keys, and q
        quits. To start from your own words, run tokenwalk alone.""",
    )
    lesson.write(once)


if __name__ == "__main__":
    toy()
    gpt2()
