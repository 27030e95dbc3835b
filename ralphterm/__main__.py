from ralphterm.cli.main import main

main()
