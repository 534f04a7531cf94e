"""`python -m acp_fake_agent`."""

import sys

from acp_fake_agent.cli import main

sys.exit(main())
