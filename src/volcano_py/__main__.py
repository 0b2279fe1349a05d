from volcano_py.cli.main import main

main()
