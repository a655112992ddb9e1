from geras.cli import main

raise SystemExit(main())
