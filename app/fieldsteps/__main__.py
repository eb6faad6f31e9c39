from fieldsteps.runners.command import main

raise SystemExit(main())
