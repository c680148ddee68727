from qfleet.cli import main

main()
