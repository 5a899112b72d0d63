package api

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Equivalent reports whether two sources differ in nothing but empty blocks, such as `helm: {}`.
func (s Source) Equivalent(other Source) bool {
	return equality.Semantic.DeepEqual(s.withoutEmptyBlocks(), other.withoutEmptyBlocks())
}

func (s Source) withoutEmptyBlocks() Source {
	s.Helm, s.Kustomize, s.Directory = nilIfEmpty(s.Helm), nilIfEmpty(s.Kustomize), nilIfEmpty(s.Directory)
	return s
}

func nilIfEmpty[T any](block *T) *T {
	if equality.Semantic.DeepEqual(block, new(T)) {
		return nil
	}
	return block
}

// Normalize takes the empty blocks out of the sources, and names the project, as Argo CD does with what it saves.
func (s *ApplicationSpec) Normalize() {
	if s.Project = s.ProjectName(); s.Source != nil {
		s.Source = new(s.Source.withoutEmptyBlocks())
	}
	s.Sources = slices.Clone(s.Sources)
	for i, source := range s.Sources {
		s.Sources[i] = source.withoutEmptyBlocks()
	}
}
