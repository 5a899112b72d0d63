package ownership

import (
	"cmp"
	"maps"
	"slices"
)

// nobody is in the place of a replica's number.
const nobody = -1

// placement is one address of a cluster, as the division sees it.
type placement struct {
	Destination
	// identity is the same for all addresses of a cluster.
	identity string
	holder   int
}

// unit is all the addresses of one cluster, which stay together.
type unit struct {
	servers []string
	weight  int
	replica int
	pinned  bool
}

// assign returns the replica that each address belongs to. Every replica works this out by itself. Where they
// disagree for a moment, a cluster waits or stays: only its Lease lets a replica write.
func assign(replicas []int, places []placement) map[string]int {
	units, load := unitsOf(replicas, places), map[int]int{}
	lightest := func() int {
		return slices.MinFunc(replicas, func(a, b int) int { return cmp.Or(load[a]-load[b], a-b) })
	}
	total := 0
	for _, u := range units {
		load[u.replica] += u.weight
		total += u.weight
	}
	for _, u := range units {
		if u.replica == nobody {
			u.replica = lightest()
			load[u.replica] += u.weight
		}
	}
	// A move costs a new list of the cluster and a render of its apps, so a tenth of a share is no reason for one.
	slack := total / len(replicas) / 10
	for {
		to := lightest()
		var best *unit
		gain := func(u *unit) int { return u.weight * (load[u.replica] - load[to] - u.weight) }
		for _, u := range units {
			if !u.pinned && u.weight < load[u.replica]-load[to]-slack && (best == nil || gain(u) > gain(best)) {
				best = u
			}
		}
		if best == nil {
			break
		}
		load[best.replica] -= best.weight
		load[to], best.replica = load[to]+best.weight, to
	}
	assigned := map[string]int{}
	for _, u := range units {
		for _, server := range u.servers {
			assigned[server] = u.replica
		}
	}
	return assigned
}

// unitsOf puts the heaviest first. Each is with the replica that its shard names, or else with the one that has most of its apps.
func unitsOf(replicas []int, places []placement) []*unit {
	places = slices.SortedFunc(slices.Values(places), func(a, b placement) int { return cmp.Or(b.Apps-a.Apps, cmp.Compare(a.Server, b.Server)) })
	byIdentity := map[string]*unit{}
	for _, p := range places {
		u := byIdentity[p.identity]
		if u == nil {
			u = &unit{replica: nobody, weight: 1}
			byIdentity[p.identity] = u
		}
		u.servers, u.weight = append(u.servers, p.Server), u.weight+p.Apps
		switch {
		case !u.pinned && p.Shard != nil && slices.Contains(replicas, int(*p.Shard)):
			u.replica, u.pinned = int(*p.Shard), true
		case u.replica == nobody && slices.Contains(replicas, p.holder):
			u.replica = p.holder
		}
	}
	return slices.SortedFunc(maps.Values(byIdentity), func(a, b *unit) int { return cmp.Or(b.weight-a.weight, cmp.Compare(a.servers[0], b.servers[0])) })
}
