"""The entry point of `python -m reward_designer_service`."""

from reward_designer_service.command.main import main

raise SystemExit(main())
