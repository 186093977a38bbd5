from warpwise.cli.main import main

raise SystemExit(main())
