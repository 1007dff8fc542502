from eva_pipeline.cli.app import main

main()
