package query

// Store describes a store that can be queried.
type Store struct {
	Name                   string
	Kind                   string // "key-value", "versioned", "window" or "session"
	KeyFormat, ValueFormat string // the names of its serdes
	Global                 bool   // every instance has all of it, so it has no owners
	Subtopology            string
	Inputs                 []string   // the topics that [AtLeast] may name
	Owners                 []string   // instance IDs by partition; "" while one has no owner
	Standbys               [][]string // instance IDs by partition
}

// Instance describes a member of the app's group.
type Instance struct {
	ID      string
	URL     string // of its endpoint, if it has one
	Rack    string
	Self    bool // it is the one that was asked
	Leaving bool
	// Its tasks, as partitions by sub-topology.
	Active, Standby, Warmup map[string][]int32
}

// Stores lists the stores by name, with their owners as this instance last heard.
// Until it has joined its group they have none.
func (s *Service) Stores() (all []Store) {
	for _, info := range s.core().Stores() {
		all = append(all, Store(info))
	}
	return all
}

// Instances lists the instances by ID, as this one last heard. It fails with
// [ErrUnavailable] until this one has joined its group.
func (s *Service) Instances() (all []Instance, err error) {
	infos, err := s.core().Instances()
	for _, info := range infos {
		all = append(all, Instance(info))
	}
	return all, err
}
