package weir

import "flag"

// Parse reads flags and variables as Main does.
func Parse(fs *flag.FlagSet, args ...string) (Config, error) {
	cfg := Config{}.withDefaults()
	_, err := parseFlags(fs, args, &cfg)
	return cfg, err
}

// Choices lists the allowances and the refused client options, as users write them.
func Choices() (allowed, refused []string) {
	for _, o := range refusedOptions {
		refused = append(refused, "kgo."+o.name)
	}
	return allowances, refused
}
