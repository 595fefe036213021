from foamcgm.cli import main

main(prog_name="foamcgm")
