package ownership

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func settle(replicas []int, places []placement) (moves int) {
	assigned := assign(replicas, places)
	for i := range places {
		if p := &places[i]; p.holder != assigned[p.Server] {
			p.holder, moves = assigned[p.Server], moves+1
		}
	}
	return moves
}

func TestADivisionKeepsClustersWholeAndComesToRest(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		replicas := rapid.SliceOfNDistinct(rapid.IntRange(0, 5), 1, 5, rapid.ID).Draw(t, "replicas")
		places := make([]placement, rapid.IntRange(0, 30).Draw(t, "addresses"))
		for i := range places {
			places[i] = placement{
				Destination{Server: fmt.Sprint(i), Apps: rapid.IntRange(0, 300).Draw(t, "apps")},
				fmt.Sprint(rapid.IntRange(0, 20).Draw(t, "cluster")), rapid.IntRange(nobody, 5).Draw(t, "holder"),
			}
		}
		shuffled := rapid.Permutation(places).Draw(t, "order")
		if !maps.Equal(assign(replicas, places), assign(replicas, shuffled)) {
			t.Fatal("the order of the clusters counts")
		}
		settle(replicas, places)
		holders := map[string]int{}
		for _, p := range places {
			if other, seen := holders[p.identity]; seen && other != p.holder || !slices.Contains(replicas, p.holder) {
				t.Fatalf("cluster %s is with %d and %d", p.identity, other, p.holder)
			}
			holders[p.identity] = p.holder
		}
		if moves := settle(replicas, places); moves > 0 {
			t.Fatalf("%d addresses move again", moves)
		}
	})
}

func TestOnlyAShareMoves(t *testing.T) {
	t.Parallel()
	places := make([]placement, 12)
	for i := range places {
		places[i] = placement{Destination{Server: fmt.Sprint(i), Apps: 100}, fmt.Sprint(i), nobody}
	}
	for _, step := range []struct {
		replicas []int
		moves    int
	}{{[]int{0, 1, 2}, 12}, {[]int{0, 1, 2, 3}, 3}, {[]int{0, 2, 3}, 3}} {
		if moves := settle(step.replicas, places); moves != step.moves {
			t.Errorf("with the replicas %v, %d clusters moved, want %d", step.replicas, moves, step.moves)
		}
	}
	for i := range 5 {
		places[i].Shard = new(int64(2))
	}
	places[5].Shard = new(int64(9))
	settle([]int{0, 2, 3}, places)
	if slices.ContainsFunc(places[:5], func(p placement) bool { return p.holder != 2 }) || places[5].holder == 9 {
		t.Errorf("the shards are not kept to: %+v", places)
	}
}
