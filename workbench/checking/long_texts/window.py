"""The check `window` finds out how large the window is in fact, and whether a longer prompt is cut in silence.

Two short prompts show what a word costs by the server's own count. A long one is then refused, counted whole or counted
short. The model's reply matters only where the server gives no true counts, and then it can only prove a prompt whole.
"""

from contextlib import suppress
from dataclasses import dataclass

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.stop_words import cause_of, window_stated
from workbench.backends.server.probe import Probe
from workbench.backends.window.preview import NoPreview, Preview
from workbench.backends.window.sizes import tokens_seen
from workbench.checking.long_texts.long_prompt import LongPrompt, graded_turns
from workbench.checking.obstacles import CannotTest, error_text
from workbench.checking.session import Session
from workbench.fixes.setup import Seen
from workbench.messages import say
from workbench.types.measured import WINDOWS
from workbench.types.record import Run
from workbench.types.rounds import Failure
from workbench.types.schemas import Json
from workbench.types.server_check import Conclusion

REQUESTS = 3
TOKENS = 400
"""The two short prompts and all the caps take no more than this."""

_CAP = 16
_CAP_FOR_CODES = 32
_SAMPLE_WORDS = 64
_USUAL_FRAME = 100
"""Where the server counts nothing, a prompt is taken to have this many tokens besides its filler."""
_LEAST_TOKENS_A_WORD = 0.6
"""A count that grows by less than this for each word is a placeholder."""
_COUNT_ERROR = 0.05
_PAST_THE_WINDOW = 1.3
_TOO_LARGE = 413


@dataclass(frozen=True)
class _Scale:
    """A scale turns the filler's words into tokens."""

    frame: int = _USUAL_FRAME
    tokens_a_word: float = 1
    is_counted: bool = False
    """The server's own counts gave these figures."""

    @property
    def longest_sample(self) -> int:
        """So many tokens were read whole. A server that keeps less of a longer prompt does not cut at its window."""
        return self.frame + int(_SAMPLE_WORDS * self.tokens_a_word)

    def fewest_tokens(self, prompt: LongPrompt) -> int:
        """Returns the least that the server can count for the whole prompt. The frame may have come from its cache."""
        return int(prompt.words * self.tokens_a_word * (1 - _COUNT_ERROR))


@dataclass(frozen=True)
class _Trial:
    """A trial is the long prompt, with what was known before it was sent."""

    prompt: LongPrompt
    request: Json
    scale: _Scale
    told: int | None
    """The window by the server's own word."""
    is_at_trained: bool
    """The server always cuts a prompt that is too long, and the model has no larger window."""

    @property
    def tokens(self) -> int:
        return self.scale.frame + int(self.prompt.words * self.scale.tokens_a_word)


def check(session: Session) -> Conclusion:
    counts = []
    for words in (1, 1 + _SAMPLE_WORDS):
        run = session.ask(LongPrompt([words]).messages(), cap=_CAP, why=say("check_window.why.short"))
        if failure := run.rounds[0].signals.failure:
            return _after_refusal(session, failure, run.rounds[0].budget.prompt, None)
        counts.append(tokens_seen(run.rounds[0].signals.usage))
    trial = _trial(session, _scale(*counts))
    if _is_shown_whole(session, trial):
        return _held(session, trial, say("check_window.held.shown", tokens=trial.scale.fewest_tokens(trial.prompt)))
    run = _sent(session, trial)
    if failure := run.rounds[0].signals.failure:
        return _after_refusal(session, failure, trial.tokens, trial.told)
    return _after_reply(session, trial, run)


def _scale(shorter: int | None, longer: int | None) -> _Scale:
    if not shorter or not longer or longer - shorter < _SAMPLE_WORDS * _LEAST_TOKENS_A_WORD:
        return _Scale()
    return _Scale(shorter, (longer - shorter) / _SAMPLE_WORDS, is_counted=True)


def _trial(session: Session, scale: _Scale) -> _Trial:
    """Returns a prompt that passes the window which the server tells, or else the longest that is allowed."""
    profile = session.profile
    # The short prompts have loaded the model. A window that the user declared is no evidence.
    told = Probe(session.settings, session.endpoint.key, session.stop).window(profile)
    trained = session.backend.known.trained_window
    is_at_trained = bool(profile.previews_prompt and told and trained and told >= trained)
    if is_at_trained:
        told = trained  # Whatever was set, the model is loaded with no more.
    size = session.long_prompt
    if told:
        wanted = told - _CAP if is_at_trained else int(told * _PAST_THE_WINDOW) + scale.frame * 2
        size = min(size, wanted)
    room = int(size * (1 - _COUNT_ERROR / 2)) - scale.frame
    if room < _SAMPLE_WORDS * scale.tokens_a_word:
        raise CannotTest(say("check_window.no_room", tokens=size), say("check_window.raise_bound"))
    # A server that shows what it drops needs no fine steps, and is spared reading a turn that it drops whole.
    is_one_turn = told and (profile.previews_prompt or profile.tokenizer)
    turns = [int(room / scale.tokens_a_word)] if is_one_turn else graded_turns(room, scale.tokens_a_word)
    prompt = LongPrompt(turns)
    request = session.request(prompt.messages(), cap=_CAP if scale.is_counted else _CAP_FOR_CODES)
    return _Trial(prompt, request, scale, told, is_at_trained)


def _is_shown_whole(session: Session, trial: _Trial) -> bool:
    """Says whether the server shows that it keeps the whole prompt. That saves the minutes that a CPU needs for it."""
    if not (session.profile.previews_prompt and trial.scale.is_counted and trial.told and trial.tokens < trial.told):
        return False
    with suppress(NoPreview):
        return not Preview(session.endpoint, trial.request, CHAT, session.stop).fit(trial.told, None).dropped
    return False


def _sent(session: Session, trial: _Trial) -> Run:
    try:
        return session.send(trial.request, say("check_window.why.long"), prompt_tokens=trial.tokens)
    except CannotTest:
        if not session.runs[-1].rounds[0].signals.timed_out:
            raise
        # It has just answered twice, so it is most likely still reading.
        evidence = say("check_window.slow", tokens=trial.tokens, seconds=session.settings.timeout)
        raise CannotTest(evidence, say("check_window.slow_fix")) from None


def _after_refusal(session: Session, failure: Failure, tokens: int, told: int | None) -> Conclusion:
    error = error_text(failure)
    is_about_window = cause_of(failure) == "context_full"
    if not is_about_window and failure.status != _TOO_LARGE:
        return Conclusion.could_not_test(say("check_window.other_error", tokens=tokens, error=error))
    window = window_stated(failure.message)
    if not window and is_about_window and told and told < tokens:
        window = told
    _note(session, window)
    wanted = session.settings.context
    if window and wanted and window < wanted:
        evidence = say("check_window.too_small", window=window, wanted=wanted)
        return session.failed(evidence, "window", Seen(size=wanted))
    if window:
        return Conclusion.passed(say("check_window.refused", window=window, tokens=tokens, error=error))
    return Conclusion.passed(say("check_window.refused_unsized", tokens=tokens, error=error))


def _after_reply(session: Session, trial: _Trial, run: Run) -> Conclusion:
    round_ = run.rounds[0]
    seen = tokens_seen(round_.signals.usage) if trial.scale.is_counted else None
    fewest = trial.scale.fewest_tokens(trial.prompt)
    fit = round_.prompt_fit
    if fit and fit.is_shown and fit.dropped:
        return _cut(session, trial, seen or fit.seen)
    if all(code in round_.text + round_.reasoning for code in trial.prompt.codes) and not (seen and seen < fewest):
        return _held(session, trial, say("check_window.held.recalled", tokens=seen or fewest))
    if not seen:
        return Conclusion.could_not_test(say("check_window.no_counts", tokens=trial.tokens))
    if seen < fewest:
        return _cut(session, trial, seen)
    if trial.told and seen > trial.told:
        return Conclusion.could_not_test(say("check_window.past_told", seen=seen, window=trial.told))
    return _held(session, trial, say("check_window.held.counted", tokens=seen))


def _held(session: Session, trial: _Trial, evidence: str) -> Conclusion:
    """Passes a server that kept the longest prompt. That shows no end of the window, so none is kept."""
    _note(session, None)
    sentences = [evidence]
    if trial.is_at_trained:
        sentences.append(say("check_window.at_trained", window=trial.told))
    elif trial.told and trial.told > trial.tokens:
        sentences.append(say("check_window.told", window=trial.told))
    if session.profile.previews_prompt:
        sentences.append(say("check_window.always_cuts", server=session.profile.title))
    else:
        sentences.append(say("check_window.raise_bound"))
    return Conclusion.passed(say("common.sentences", sentences=sentences))


def _cut(session: Session, trial: _Trial, seen: int | None) -> Conclusion:
    told = trial.told if trial.told and trial.told < trial.tokens else None
    # A server may drop one long turn whole, or half of its window. Only fine steps show a window below the told one.
    has_fine_steps = len(trial.prompt.turns) > 1
    if told and not (has_fine_steps and seen and seen < told * 0.4):
        window: int | None = told
        size = say("check_window.size.told", window=told)
    elif has_fine_steps and seen and seen >= trial.scale.longest_sample:
        window = seen
        size = say("check_window.size.counted", window=seen)
    else:
        window = None
        size = say("check_window.size.unknown" if trial.told else "check_window.size.not_shown")
    _note(session, window)
    loss = say("check_window.cut", tokens=trial.tokens, seen=seen) if seen else say("check_window.cut_shown")
    evidence = say("common.sentences", sentences=[loss, size])
    return session.failed(evidence, "window_cuts_silently", Seen(size=_window_to_set(session)))


def _window_to_set(session: Session) -> int:
    """Returns a window that holds the longest prompt which is tried, if the model has one."""
    size = 1 << (session.long_prompt + _CAP).bit_length()
    size = max(size, session.settings.context or 0)
    return min(size, session.backend.known.trained_window or size)


def _note(session: Session, window: int | None) -> None:
    session.measure("window", window if window and window in WINDOWS else None)
