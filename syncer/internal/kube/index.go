package kube

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// index finds entries by app and by owner, and the views that a change concerns. Cluster.mu guards it.
type index struct {
	byUID    map[types.UID]*Entry
	byApp    map[string]map[types.UID]*Entry
	children map[types.UID][]*Entry
	wanted   map[model.Ref][]*View
	viewsOf  map[string][]*View
	// inUse counts the wanted objects of each namespace.
	inUse map[string]int
}

func newIndex() index {
	return index{
		byUID:    map[types.UID]*Entry{},
		byApp:    map[string]map[types.UID]*Entry{},
		children: map[types.UID][]*Entry{},
		wanted:   map[model.Ref][]*View{},
		viewsOf:  map[string][]*View{},
		inUse:    map[string]int{},
	}
}

func (x index) want(ref model.Ref, v *View) {
	x.wanted[ref] = append(x.wanted[ref], v)
	x.inUse[ref.Namespace]++
}

func (x index) unwant(ref model.Ref, v *View) {
	unlist(x.wanted, ref, v)
	if x.inUse[ref.Namespace]--; x.inUse[ref.Namespace] == 0 {
		delete(x.inUse, ref.Namespace)
	}
}

// replace records a change of one object. Either side may be nil.
func (x index) replace(before, after *Entry) {
	if before == after {
		return
	}
	if before != nil {
		x.remove(before)
	}
	if after != nil {
		x.add(after)
	}
	if !before.sameAs(after) {
		visited := map[types.UID]bool{}
		x.notify(before, visited)
		x.notify(after, visited)
	}
}

func (x index) add(e *Entry) {
	x.byUID[e.UID] = e
	if e.App != "" {
		if x.byApp[e.App] == nil {
			x.byApp[e.App] = map[types.UID]*Entry{}
		}
		x.byApp[e.App][e.UID] = e
	}
	for _, owner := range e.Owners {
		x.children[owner] = append(x.children[owner], e)
	}
}

func (x index) remove(e *Entry) {
	delete(x.byUID, e.UID)
	if delete(x.byApp[e.App], e.UID); len(x.byApp[e.App]) == 0 {
		delete(x.byApp, e.App)
	}
	for _, owner := range e.Owners {
		unlist(x.children, owner, e)
	}
}

// share has a new entry use a sibling's memory for what the two have in common, as pods are many and alike.
func (x index) share(e *Entry) {
	if len(e.Owners) == 0 || len(x.children[e.Owners[0]]) == 0 {
		return
	}
	siblings := x.children[e.Owners[0]]
	sibling := siblings[len(siblings)-1]
	shareIfEqual(&e.Owners, sibling.Owners)
	shareIfEqual(&e.Health, sibling.Health)
	shareIfEqual(&e.Ref.Kind, sibling.Ref.Kind)
	shareIfEqual(&e.Ref.Namespace, sibling.Ref.Namespace)
}

func shareIfEqual[T any](own *T, other T) {
	if reflect.DeepEqual(*own, other) {
		*own = other
	}
}

// notify tells the views of an object and of its ancestors. Owners may form a cycle.
func (x index) notify(e *Entry, visited map[types.UID]bool) {
	if e == nil {
		return
	}
	for _, view := range x.viewsOf[e.App] {
		view.notify()
	}
	for _, view := range x.wanted[e.Ref] {
		if view.app != e.App {
			view.notify()
		}
	}
	for _, owner := range e.Owners {
		if !visited[owner] {
			visited[owner] = true
			x.notify(x.byUID[owner], visited)
		}
	}
}

func unlist[K, V comparable](lists map[K][]V, key K, item V) {
	if lists[key] = slices.DeleteFunc(lists[key], func(other V) bool { return other == item }); len(lists[key]) == 0 {
		delete(lists, key)
	}
}
