"""Hooks on backward, on every optimizer's step and on the loss scaler."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.amp import GradScaler
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from loaderlens.capture.hooks.tracebacks import drop_own_frames, unseen
from loaderlens.record.inside.overflows import overflow_flags
from loaderlens.record.inside.places import callers
from loaderlens.record.inside.session import Session
from loaderlens.record.inside.step_counts import is_only_moving_state, optimizer_steps
from loaderlens.record.inside.uncompiled import is_traced, set_compiler, uncompiled

Note = Callable[..., None]
DEEPSPEED_ENGINE = "deepspeed.runtime.engine"


def _loss_in_deepspeed() -> object:
    """The loss of the engine's `backward` that is running: divided for accumulation, but not yet scaled for fp16."""
    for frame in callers():
        if frame.f_code.co_name == "backward" and frame.f_globals.get("__name__") == DEEPSPEED_ENGINE:
            variables = frame.f_locals  # older versions leave the scaling to the optimizer
            return variables.get("gas_scaled_loss", variables.get("loss"))
    return None


def _is_deepspeed_setting_up() -> bool:
    """It steps an optimizer once before training, only to make it allocate its state."""
    return any(frame.f_code.co_name == "initialize_optimizer_states" for frame in callers())


class StepHooks:
    def __init__(self, session: Session) -> None:
        self.session = session  # a forked child puts its own here
        self._hooked: set[tuple[type, str]] = set()
        self._in_backward = False
        self._calls_before_scaler = 0
        self._follows_deepspeed = False
        self._unscaled_loss: object = None  # from a DeepSpeed engine's `scale` until the backward pass

    def install(self) -> None:
        self._hook_backward()
        self._hook_optimizers()
        self._hook(GradScaler, "__init__", after=self._hook_scaler)
        self._hook(Optimizer, "load_state_dict", after=self._loaded)

    def follow_fastai(self) -> None:
        """Its optimizers are none of torch's."""
        if optimizer := getattr(sys.modules.get("fastai.optimizer"), "Optimizer", None):
            self._hook(optimizer, "step", after=lambda stepped, *_: self.session.step_logger.stepped(stepped))

    def follow_deepspeed(self) -> None:
        """It scales losses and skips steps by itself."""
        if engine := getattr(sys.modules.get(DEEPSPEED_ENGINE), "DeepSpeedEngine", None):
            self._follows_deepspeed = True
            self._hook(engine, "scale", after=self._deepspeed_scaled)
            self._hook(engine, "_take_model_step", before=self._scaler_steps, after=self._deepspeed_stepped)

    def _hook_scaler(self, scaler: GradScaler, *_: object) -> None:
        """A subclass, such as FSDP's, has methods of its own."""
        for kind in type(scaler).__mro__:
            if issubclass(kind, GradScaler):
                self._hook(kind, "scale", after=self._scaled)
                self._hook(kind, "step", before=self._scaler_steps, after=self._scaler_stepped)
                self._hook(kind, "update", after=self._scaler_updated)

    @uncompiled
    def _note(self, note: Note, *arguments: object) -> None:
        compiler = set_compiler(None)
        try:
            note(*arguments)
        except Exception as error:
            self.session.link.fault(f"LoaderLens could not follow a training step: {error!r}")
        finally:
            set_compiler(compiler)

    def _hook_backward(self) -> None:
        """Below `backward` itself, whose identity tensor subclasses and the compiler rely on."""
        autograd: Any = torch.autograd
        run = autograd._engine_run_backward

        @uncompiled
        @unseen
        def run_backward(roots: Any, *args: Any, **kwargs: Any) -> Any:
            was_inside = self._in_backward  # as a checkpointed block's backward is
            if not was_inside and kwargs.get("accumulate_grad"):
                self._note(self._backward, roots)
            self._in_backward = True
            try:
                return run(roots, *args, **kwargs)
            except BaseException as error:
                drop_own_frames(error)
                raise
            finally:
                self._in_backward = was_inside

        autograd._engine_run_backward = run_backward

    def _hook_optimizers(self) -> None:
        @uncompiled
        def stepped(optimizer: Optimizer, args: object, kwargs: object) -> None:
            if not is_traced():
                self._note(self._stepped, optimizer)

        register_optimizer_step_post_hook(stepped)

    def _hook(self, owner: type, name: str, after: Note, before: Note | None = None) -> None:
        """The notes get the method's object and its other arguments."""
        original = vars(owner).get(name)
        if original is None or (owner, name) in self._hooked:
            return
        self._hooked.add((owner, name))

        @wraps(original)
        @uncompiled
        def hooked(instance: object, *args: Any, **kwargs: Any) -> Any:
            if is_traced():
                return original(instance, *args, **kwargs)
            if before:
                self._note(before)
            try:
                result = original(instance, *args, **kwargs)
            except BaseException as error:
                drop_own_frames(error)
                raise
            self._note(after, instance, *args, *kwargs.values())
            return result

        setattr(owner, name, hooked)

    def _backward(self, roots: tuple[Any, ...]) -> None:
        session = self.session
        if self._follows_deepspeed:
            loss, self._unscaled_loss = self._unscaled_loss, None
            if loss is None:
                loss = _loss_in_deepspeed()
            if loss is not None and session.step_logger.scale is None:  # else it uses a GradScaler
                roots = (loss,)
        session.step_logger.backward(roots)
        if session.model_watch.awaiting_loss:
            session.model_watch.backward(roots)

    def _stepped(self, optimizer: Optimizer) -> None:
        if DEEPSPEED_ENGINE not in sys.modules or not _is_deepspeed_setting_up():
            self.session.step_logger.stepped(optimizer)

    def _deepspeed_scaled(self, engine: object, loss: object) -> None:
        self._unscaled_loss = loss

    def _deepspeed_stepped(self, engine: Any, *_: object) -> None:
        logger = self.session.step_logger
        overflowed = getattr(engine.optimizer, "overflow", False)
        if logger.optimizer_calls == self._calls_before_scaler and overflowed:
            logger.stepped(getattr(engine.optimizer, "optimizer", engine.optimizer))
            logger.scaler_skipped(for_certain=True)

    def _scaled(self, scaler: GradScaler, *_: object) -> None:
        if scaler.is_enabled():
            self.session.step_logger.scale = scaler._scale

    def _scaler_steps(self) -> None:
        self._calls_before_scaler = self.session.step_logger.optimizer_calls

    def _scaler_stepped(self, scaler: GradScaler, optimizer: object, *_: object) -> None:
        """Logs count a step that the scaler skipped. A fused optimizer is called all the same, and skips by itself."""
        logger = self.session.step_logger
        if not scaler.is_enabled():
            return
        if logger.optimizer_calls == self._calls_before_scaler:
            logger.stepped(optimizer)
            logger.scaler_skipped(for_certain=True)
        elif getattr(optimizer, "_step_supports_amp_scaling", False):
            logger.scaler_skipped(for_certain=False, flags=overflow_flags(scaler, optimizer))

    def _scaler_updated(self, *_: object) -> None:
        self.session.step_logger.scale = None

    def _loaded(self, optimizer: Optimizer, state_dict: Any) -> None:
        if not is_only_moving_state():
            self.session.step_logger.state_loaded(optimizer_steps(state_dict))
