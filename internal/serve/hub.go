package serve

import "github.com/weirstream/weir/internal/view"

type hub struct{ inst view.Instance }
