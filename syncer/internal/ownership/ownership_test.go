package ownership

import (
	"testing"
	"time"
)

func TestARepositoryIsTheSameHoweverItsURLIsSpelt(t *testing.T) {
	repositories := [][]string{
		{
			"https://git.example/team/deploy.git", "https://GIT.example:443/Team/deploy/", "git@git.example:team/deploy.git", "git.example:team/deploy",
			"ssh://git@ssh.git.example:443/team/deploy", "https://ci:pass@git.example/team/deploy?token=a/b", "http://[::1]:3000/team/deploy",
			"https://git.example/scm/team/deploy.git", "https://git.example/org/team/_git/deploy", "git@ssh.git.example:v3/org/team/deploy",
		},
		{"https://git.example/other-team/deploy.git"},
		{"https://git.example/team/deploy-two.git"},
		{"http://127.0.0.1:3000/shop.git", "http://localhost:4000/shop", "http://[::1]/shop"},
	}
	for i, spellings := range repositories {
		for j, others := range repositories {
			for _, a := range spellings {
				for _, b := range others {
					if got := (Repositories{RepositoryOf(a)}).Has(RepositoryOf(b)); got != (i == j) {
						t.Errorf("%s and %s are the same: %t", a, b, got)
					}
				}
			}
		}
	}
}

func TestClustersAreTheSameOnlyWhenThatIsKnown(t *testing.T) {
	var clusters Clusters
	now := time.Now()
	clusters.Learn("inside", "", "1", now)
	clusters.Learn("outside", "v1", "1", now)
	clusters.Learn("other", "v1", "2", now)
	clusters.Learn("down", "v1", "", now)
	if !clusters.Same("inside", "outside") || clusters.Same("inside", "other") || clusters.Same("down", "new") || !clusters.Same("down", "down") {
		t.Errorf("the clusters are told apart wrongly: %+v", clusters.byServer)
	}
	later := now.Add(time.Hour)
	if clusters.Due("outside", "v1", later) || !clusters.Due("outside", "v2", now) || clusters.Due("down", "v1", now) || !clusters.Due("down", "v1", later) {
		t.Error("want a read for a new Secret, and now and then for a cluster that did not answer")
	}
}
