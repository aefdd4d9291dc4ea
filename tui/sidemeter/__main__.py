from sidemeter.cli import main

raise SystemExit(main())
