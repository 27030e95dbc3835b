import pytest

from ralphterm.plan.checkpoints import is_risky
from ralphterm.plan.parse import parse_plan

RISKY = """\
Commit and push to main
Commit and push
Build and deploy to production
Tests, validation, and deploy.
Run `git push --force`
Run `npm run build && npm run deploy`
Run `./scripts/deploy.sh prod`
Run `npx prisma migrate reset`
Run `psql -c "DROP TABLE users"`
Clean up: `git branch -D old`
Clear the namespace with `kubectl -n old delete pods --all`
`git reset --hard origin/main`
git push origin main
Back up the table, then drop it
Add the column; drop the old one
Merge to main and deploy
Migrate the users to the new schema and drop the old table
If the tests pass, deploy to production
(Optional) Delete old files
Delete the production database
Delete data/users.db
Delete `uploads/`
`rm -rf uploads/`
rm -rf uploads/
Delete src/old.py, then run rm -rf uploads/
Delete src/old.py and data/users.db
Delete `src/old.py`, `src/older.py` and the uploads
Delete: `src/old.py`, `dump.sql`
Delete src/old.py (and the backups)
Delete src/old.py along with the uploads
Delete src/old.py from the server
Delete src/old.py and all user comments
Delete src/old.py and deploy
Delete src/old.py and support tickets
Delete src/old.py and remove the uploads
Delete the old backups whenever you are ready
Delete the accounts listed in src/old.py
Delete /srv/app/main.py
Delete ../other/main.py
Delete uploads/report.html
Delete src/old.py.db
Delete expired sessions
Delete expired sessions on the login server
Delete expired sessions on Monday
Delete expired sessions on login in production
Delete expired sessions on login, and the old backups
Delete data/users.db on startup
Delete all accounts on startup
Drop the database on startup
Delete the old rows when the migration is done
Delete the old rows when the user confirms
Delete the old rows when a backup exists
Deploy on save
Delete all comments from the database
Drop the comments table
Drop the `email` field from the users table
Reset the staging database
Deploy the function to production
Deploy and configure the production environment
Push the tests to main
Push the image to the registry
Force push the branch
DELETE FROM users
Hard reset to HEAD~3
Do a `git push --force`
Run `psql -c 'drop table users'`
Delete all user comments
Delete the Lambda function
Drop the `user_stats` view
Drop the table holding comments
Migrate users to Postgres and drop the Mongo collection
Write a guide on how to deploy. Then deploy to staging
When tests pass deploy to prod
Once the copy is verified drop the old table
After review run `git push`
Run `terraform destroy`
Tear it down with `terraform -chdir=infra destroy -auto-approve`
Run `kubectl -n shop apply -f app.yaml`
Destroy the old cluster
Force a password reset for all users
Force-close the open pull requests
Write a section on caching and deploy to production
Write a section on caching, then build and deploy
Support IPv6. Build and deploy
"""
HARMLESS = """\
Drop the stale comment
Delete src/old.py
Delete `src/legacy.py`
**Delete:** `scripts/index.js`
Delete the old `app/[id]/page.tsx` file
Delete src/a.go, src/b.go and their tests
Delete src/old.py and update the imports
Delete `src/old.py` (no longer used)
Delete src/old.py from the repository. Run the tests
Delete expired sessions on login
Delete expired sessions on login and logout
Delete the draft when a user cancels
Delete tokens when they expire
Reset the score whenever a new game starts
Drop stale entries on each request
Drop the unused `legacy_id` field
Drop support for Python 3.8
Delete the unused imports in `db.py`
Delete the function `parse_old`
Delete `old_helper()`
Find the stale comment and delete it
Reset password form
Reset the retry counter after a success
In cancelAnnotation: reset fileAnnotating
DELETE /api/books endpoint
DELETE /api/books/:id returns 204
Delete button with a confirmation
Delete and restore endpoints
Push notifications
Push notification support for iOS
Push the item onto the stack
Support email, SMS and push
Add the workflows (test, build, deploy)
Clearing the editor (`reset`)
Deploy script for staging
Drop zone wireframe
Add drag and drop to the list
Add create, update and delete endpoints
Implement create, read, update, and delete for books
Convert editor actions (place, delete, duplicate) to commands
Allow users to edit and delete posts
Add a button to archive or delete a project
Verify that an admin can edit and delete a book
Write a guide on how to deploy and drop tables
Write a guide on how to build, deploy and then drop tables
Do not commit or push
Add a "Save and deploy" button
Document `git push --force` in the guide
Add a test for `git reset --hard`
Add the commands `tool list`, `tool delete`
`tool reset` prints its usage
Run `pytest tests/deploy -k delete`
Run `npm test -- delete`
Run `chmod +x deploy.sh`
Delete the unused enum
Reset form state on close
Push the result to the array
Write a script to build and deploy
Describe the release process: tag, push, deploy
No need to deploy or push
Run `git push --dry-run`
Run `git commit -m "drop the old flag"`
Force HTTPS redirects
Force users to log in again
Force-directed graph layout
Write a section on build and deploy
Add notes about build, deploy and reset to the README
When users delete a post show a toast
After a failed deploy show the log
Destroy the chart on unmount
Run `terraform plan -destroy`
Run `helm lint`
"""


@pytest.mark.parametrize("step", RISKY.splitlines())
def test_a_risky_act_is_found_in_any_clause(step):
    assert is_risky(step)


@pytest.mark.parametrize("step", HARMLESS.splitlines())
def test_code_and_writing_about_an_act_are_not_risky(step):
    assert not is_risky(step)


@pytest.mark.parametrize("word", ["git add ", "--a b ", "the ", "delete, ", "`a`, ", "[a] ", "' "])
def test_a_long_repetitive_step_is_read(word):
    text = f"- [ ] Run `git push {word * 200}; x`\n- [ ] Run `x {word * 200}` push {word * 200}\n"

    assert parse_plan(text).tasks[0].checkpoint


def test_the_list_items_of_a_task_with_no_box_are_its_steps():
    text = "## Phase 1: A\n- Deploy to production\n## Phase 2: B\nRollback:\n- Drop the table\n"
    text += "## Phase 3: C\nAllow users to:\n- Delete a post\n"

    assert [task.checkpoint for task in parse_plan(text).tasks] == [True, False, False]


def test_the_lines_that_a_step_wraps_onto_count():
    assert parse_plan("## Task 1: A\n- [ ] Copy the rows, and\n  drop the old table\n").tasks[0].checkpoint
