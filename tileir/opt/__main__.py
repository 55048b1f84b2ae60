from tileir.opt import main

raise SystemExit(main())
