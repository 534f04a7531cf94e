"""Support code for the agent suite's cases. Each module imports only those listed after it.

case             declares a case as a pytest test
scheduler        runs the cases concurrently
actions          steps that cases of several modules share
case_context     one attempt at a case: its processes, sessions and request accounting
smoke_turn       the plain turn that shows whether the agent has a working model
session_setup    opens sessions, and logs in if necessary
session          a session and its turns
case_connection  one case's use of a process
process_pool     starts and shares the agent's processes
process          one process: routes its requests to sessions, and its findings to cases
session_masking  removes the user's own sessions from transcripts
"""
