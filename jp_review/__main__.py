from jp_review.cli.main import run

run()
