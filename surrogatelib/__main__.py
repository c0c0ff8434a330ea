from surrogatelib.cli import run

run()
