"""Scores, boards and moves."""


def league_points(results: str) -> int:
    """A team's season is written as a string with one letter for each match: "W" for a win, "D" for a draw and "L"
    for a loss. A win earns 3 points, a draw 1 and a loss none. Return the team's points.

    >>> league_points("WWDL")
    7
    """
    return 3 * results.count("W") + results.count("D")


def match_winner(score: str) -> str:
    """The score of a match is written as the home team's goals, a colon, and the away team's goals. Return "home"
    if the home team scored more, "away" if the away team scored more, and "draw" otherwise.

    >>> match_winner("2:1")
    'home'
    """
    home, away = map(int, score.split(":"))
    return "home" if home > away else "away" if away > home else "draw"


def final_square(moves: str) -> tuple[int, int]:
    """A piece starts at (0, 0) on an endless board. The move "E" adds 1 to x and "W" takes 1 from it. The move "N"
    adds 1 to y and "S" takes 1 from it. Other characters are ignored. Return the final (x, y).

    >>> final_square("NNE")
    (1, 2)
    """
    return moves.count("E") - moves.count("W"), moves.count("N") - moves.count("S")


def facing(turns: str) -> str:
    """A robot starts facing north. Each "R" turns it a quarter turn to the right, and each "L" a quarter turn to
    the left. Return the direction that it faces at the end: "N", "E", "S" or "W".

    >>> facing("RRL")
    'E'
    """
    return "NESW"[(turns.count("R") - turns.count("L")) % 4]


def reveal(word: str, guesses: list[str]) -> str:
    """Show the state of a game of hangman. Each letter of the word is shown if it has been guessed, and is replaced
    with an underscore if not. Put one space between the characters of the result.

    >>> reveal("apple", ["p", "e"])
    '_ p p _ e'
    """
    return " ".join(letter if letter in guesses else "_" for letter in word)


def hand_value(cards: list[str]) -> int:
    """Return the value of a hand of cards. The cards "2" to "10" are worth their number, and "J", "Q" and "K" are
    worth 10. Each "A" is worth 1, but one of them counts as 11 if the hand is then worth at most 21.

    >>> hand_value(["A", "K"])
    21
    >>> hand_value(["A", "9", "5"])
    15
    """
    total = sum(1 if card == "A" else 10 if card in "JQK" else int(card) for card in cards)
    return total + 10 if "A" in cards and total <= 11 else total


def streak_score(answers: list[bool]) -> int:
    """In a quiz, a right answer earns 1 point, the next right answer in a row earns 2, the next 3, and so on. A
    wrong answer earns nothing, and the count starts again. Return the total of the points.

    >>> streak_score([True, True, False, True])
    4
    """
    total = streak = 0
    for right in answers:
        streak = streak + 1 if right else 0
        total += streak
    return total


def places(scores: list[int]) -> list[int]:
    """Return the place of each player, in the order in which the scores are given. The highest score takes place 1.
    Players with equal scores share a place, and the places after them are skipped accordingly.

    >>> places([30, 50, 50, 10])
    [3, 1, 1, 4]
    """
    return [1 + sum(other > score for other in scores) for score in scores]


def board_walk(rolls: list[int], jumps: dict[int, int]) -> int:
    """A token starts on square 0 and moves forward by each roll in turn. If it lands on a square that is a key of
    `jumps`, it moves at once to the square given there, and does not jump again in that turn. Return its last
    square.

    >>> board_walk([3, 2], {3: 10})
    12
    """
    square = 0
    for roll in rolls:
        square = jumps.get(square + roll, square + roll)
    return square


def square_name(row: int, column: int) -> str:
    """Name a square of a chess board that is stored as a list of rows. Row 0 is the top row, which has the number
    8, and row 7 has the number 1. Column 0 has the letter "a". The name is the letter followed by the number.

    >>> square_name(0, 0)
    'a8'
    >>> square_name(6, 4)
    'e2'
    """
    return "abcdefgh"[column] + str(8 - row)


def mines_around(board: list[str], row: int, column: int) -> int:
    """A board is a list of strings of equal length, in which "*" is a mine. Return how many mines touch the given
    cell, at a side or at a corner. A mine in the cell itself does not count.

    >>> mines_around(["*..", ".*.", "..*"], 1, 1)
    2
    """
    near = [line[max(0, column - 1) : column + 2] for line in board[max(0, row - 1) : row + 2]]
    return "".join(near).count("*") - (board[row][column] == "*")


def next_player(players: list[str], current: str) -> str:
    """The players sit in a circle, and take turns in the order of the list. Return the name of the player whose
    turn comes after that of `current`. After the last player comes the first again. All names differ.

    >>> next_player(["ann", "bo", "cy"], "cy")
    'ann'
    """
    return players[(players.index(current) + 1) % len(players)]


def set_is_over(first: int, second: int) -> bool:
    """Two players have the given points in a set of table tennis. The set is over when one of them has at least 11
    points and also leads by at least 2 points. Return whether the set is over.

    >>> set_is_over(11, 9)
    True
    >>> set_is_over(11, 10)
    False
    """
    return max(first, second) >= 11 and abs(first - second) >= 2


def trick_winner(cards: list[tuple[str, int]], trump: str) -> int:
    """Each card of a trick is a suit and a rank. The highest card of the trump suit wins. If no trump was played,
    the highest card in the suit of the first card wins. Return the index of the winning card.

    >>> trick_winner([("hearts", 9), ("clubs", 12), ("hearts", 11)], "spades")
    2
    """
    suit = trump if any(card[0] == trump for card in cards) else cards[0][0]
    return cards.index(max(card for card in cards if card[0] == suit))


def health_left(health: int, armour: int, hits: list[int]) -> int:
    """A hero takes a series of hits. Her armour takes `armour` points off each hit, but every hit still does at
    least 1 point of damage. Return the health that she has left, which is never less than zero.

    >>> health_left(20, 3, [5, 2, 10])
    10
    """
    return max(0, health - sum(max(1, hit - armour) for hit in hits))


def valid_chain(words: list[str]) -> bool:
    """In a word game, each word must start with the last letter of the word before it, and no word may be used
    twice. Return whether the list follows both rules. All words are in lower case, and none is empty.

    >>> valid_chain(["cat", "top", "pen"])
    True
    >>> valid_chain(["dad", "dad"])
    False
    """
    return len(set(words)) == len(words) and all(words[i - 1][-1] == words[i][0] for i in range(1, len(words)))
