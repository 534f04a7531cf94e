"""The default agent's modes and config options."""

from typing import Any

from acp_fake_agent.agent.params import build_invalid_params_error
from acp_fake_agent.agent.server import IncomingCall
from acp_fake_agent.agent.session import Session
from acp_fake_agent.agent.sessions import SessionAgent, build_mode_option, build_model_option
from acp_harness.wire.transcript import Message

MODELS = {"fake-small": "Fake Small", "fake-large": "Fake Large"}


class ConfigurableAgent(SessionAgent):
    """Keeps the mode and the `mode` option equal. No setting changes what a turn does."""

    @property
    def models(self) -> dict[str, str]:
        return self.scenario.models or MODELS

    def build_default_settings(self) -> dict[str, Any]:
        return {"mode": "agent", "model": next(iter(self.models)), "verbose": False}

    def build_config_options(self, session: Session) -> list[Message]:
        if session.settings.get("model") not in self.models:  # Stored under another scenario.
            session.settings["model"] = next(iter(self.models))
        model_option = build_model_option(session.settings["model"], self.models)
        options = [build_mode_option(session), model_option]
        if self.supports_feature("config.boolean"):
            value = session.settings.get("verbose", False)
            options.append(
                {"id": "verbose", "name": "Verbose", "type": "boolean", "currentValue": value}
            )
        return [
            {self.protocol.config_option_id_key: option.pop("id"), **option} for option in options
        ]

    def apply_initial_values(self, session: Session, entries: list[Message]) -> None:
        """Apply the `configOptions` of a setup request. Ignore values that no option allows."""
        if len({entry["configId"] for entry in entries}) < len(entries):
            raise build_invalid_params_error("configOptions names an option twice")
        # The schema takes a string with the type `boolean` for a value id of an unknown type.
        if any(
            (entry.get("type") == "boolean") != isinstance(entry["value"], bool)
            for entry in entries
        ):
            raise build_invalid_params_error("a value in configOptions does not match its type")
        for entry in entries:
            if self._accepts_value(session, entry):
                session.settings[entry["configId"]] = entry["value"]

    def switch_mode(self, session: Session, mode: str) -> None:
        super().switch_mode(session, mode)
        options = self.build_config_options(session)
        self.send_update(session.id, "config_option_update", configOptions=options)

    def set_config_option(self, call: IncomingCall) -> Message:
        session, entry = self.get_active_session(call), call.params
        if not self._accepts_value(session, entry):
            raise build_invalid_params_error("configId or value is not among the session's options")
        session.settings[entry["configId"]] = entry["value"]
        if entry["configId"] == "mode":
            self.send_update(session.id, "current_mode_update", currentModeId=entry["value"])
        return {"configOptions": self.build_config_options(session)}

    def _accepts_value(self, session: Session, entry: Message) -> bool:
        """Return whether `entry` names one of the session's options and a value that it allows."""
        is_boolean = entry.get("type") == "boolean"
        for option in self.build_config_options(session):
            if option[self.protocol.config_option_id_key] == entry["configId"]:
                if option["type"] == "boolean":
                    return is_boolean and isinstance(entry["value"], bool)
                values = [choice["value"] for choice in option["options"]]
                return entry["value"] in values and self._is_value_id(entry)
        return False

    def _is_value_id(self, entry: Message) -> bool:
        """v1 reads any unknown `type` as a value id; v2 requires `id`."""
        expected_type = self.protocol.build_set_config_params("", "", "").get("type")
        return entry.get("type") != "boolean" and expected_type in (None, entry.get("type"))
