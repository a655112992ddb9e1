from geras.cli import program

program()
