"""Helpers that run one turn of any backend and record its updates."""

from tests.support.processes import is_running, wait_until_async


async def wait_until_exited(pid):
    await wait_until_async(lambda: not is_running(pid))


async def reject_permission(params):
    return None


class UpdateRecorder(list):
    """A listener that keeps every update."""

    async def record_updates(self, updates):
        self.extend(updates)

    @property
    def text(self):
        chunks = (item for item in self if item["sessionUpdate"] == "agent_message_chunk")
        return "".join(chunk["content"]["text"] for chunk in chunks)


async def run_turn(conversation, prompt="go", permit=reject_permission):
    recorder = UpdateRecorder()
    return recorder, await conversation.send_prompt(prompt, recorder.record_updates, permit)


async def run_cancelled_turn(conversation, prompt="go"):
    """Cancels at the first update."""

    async def cancel_on_update(updates):
        if updates:
            conversation.cancel_turn()

    return await conversation.send_prompt(prompt, cancel_on_update, reject_permission)
