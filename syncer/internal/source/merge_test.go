package source

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"headway/test/sandbox/gitserver"
)

// randomChange edits, adds and removes files of a small tree. Each line is unique, so there is one way to align two versions.
func randomChange(random *rand.Rand, tree map[string][]string) (change gitserver.Change) {
	change.Write = files{}
	for range 1 + random.IntN(3) {
		name := fmt.Sprintf("d%d/e%d/f", random.IntN(2), random.IntN(2))
		lines := slices.Clone(tree[name])
		line := func() string { return fmt.Sprintln(random.Uint64()) }
		switch at, kind := random.IntN(max(1, len(lines))), random.IntN(12); {
		case len(lines) == 0:
			for range 20 {
				lines = append(lines, line())
			}
		case kind == 0 && change.Write[name] == "":
			lines = nil
		case kind < 4:
			lines = slices.Insert(lines, at, line())
		case kind < 7:
			lines = slices.Delete(lines, at, at+1)
		default:
			lines[at] = line()
		}
		change.Remove = slices.DeleteFunc(change.Remove, func(removed string) bool { return removed == name })
		if tree[name] = lines; len(lines) == 0 {
			change.Remove = append(change.Remove, name)
		} else {
			change.Write[name] = strings.Join(lines, "")
		}
	}
	return change
}

func TestAMergeIsWhatGitWouldMake(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]gitserver.Options{"version 0": {NoV2: true}, "version 2": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo, u := gitserver.Start(t, options).Repo(t, "shop"), newUser(t, startHub(t, Options{}))
			u.access.Refresh = true
			random, onMain, conflicts := rand.New(rand.NewPCG(uint64(len(name)), 1)), map[string][]string{}, 0
			repo.Commit(files{"README": "kept"})
			const rounds = 20
			for round := range rounds {
				repo.Apply(randomChange(random, onMain))
				branch, onBranch := fmt.Sprint("b", round), maps.Clone(onMain)
				repo.Branch(branch).Apply(randomChange(random, onBranch))
				repo.Apply(randomChange(random, onMain))

				pass := u.Begin(u.access)
				m, err := pass.Merge(t.Context(), repo.URL, branch, "")
				if pass.End(true); err != nil || !m.Own || m.Branch != "main" || m.MergeBase.ID != repo.Git("merge-base", "main", branch) {
					t.Fatalf("round %d: %+v, %v", round, m, err)
				}
				theirs := repo.Git("-c", "alias.try=!git -c merge.renames=false merge-tree --write-tree main "+branch+" || echo conflict", "try")
				if conflicted := strings.HasSuffix(theirs, "conflict"); conflicted != (len(m.Conflicts) > 0) {
					t.Fatalf("round %d: the conflicts are %q, and git says %s", round, m.Conflicts, theirs)
				} else if conflicted {
					conflicts++
					continue
				}
				var names []string
				_ = m.after.Walk(t.Context(), func(name string, kind Kind) bool { // What is missed shows below.
					if names = append(names, name); kind == File {
						if data, _ := m.after.ReadFile(t.Context(), name, 1<<20); strings.TrimSpace(string(data)) != repo.Git("show", theirs+":"+name) {
							t.Errorf("round %d: %s is not as git merges it", round, name)
						}
					}
					return true
				})
				if want := repo.Git("ls-tree", "-r", "-t", "--name-only", theirs); strings.Join(names, "\n") != want {
					t.Errorf("round %d: the merge has %q, and git's %q", round, names, want)
				}
			}
			if conflicts == 0 || conflicts > rounds/2 {
				t.Errorf("%d of %d rounds had a conflict, so one outcome was hardly tried", conflicts, rounds)
			}
		})
	}
}

func TestTheMergeBaseIsTheLatestCommonCommit(t *testing.T) {
	t.Parallel()
	repo, u := gitserver.Start(t, gitserver.Options{}).Repo(t, "shop"), newUser(t, startHub(t, Options{}))
	repo.Commit(files{"a": "1"})
	branch := repo.Branch("feature")
	own := branch.Commit(files{"b": "1"})
	latest := repo.Commit(files{"a": "2"})
	tree := branch.Commit(files{"a": "2"}) + "^{tree}"
	branch.Reset(repo.Git("commit-tree", tree, "-p", own, "-p", latest, "-m", "Merge main"))
	repo.Commit(files{"a": "3"})

	pass := u.Begin(u.access)
	defer pass.End(true)
	m, err := pass.Merge(t.Context(), repo.URL, "feature", "main")
	if err != nil || m.MergeBase.ID != latest || len(m.Conflicts) > 0 {
		t.Fatalf("got %+v, %v; want the merge base %s", m, err, latest)
	}
	for revision, want := range map[string]bool{"": true, "HEAD": true, "main": true, "refs/heads/main": true, "feature": false, latest: false} {
		if m.Moves(Spec{URL: repo.URL, Revision: revision}) != want {
			t.Errorf("that the merge moves %q is %t", revision, !want)
		}
	}
}
