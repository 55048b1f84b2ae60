from tileir.opt.runner import main

raise SystemExit(main())
