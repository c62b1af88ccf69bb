// SPDX-License-Identifier: MIT
// The built-in algorithms. Each method has a file, and serves the collectives that catalog.cc lists for it.
#pragma once

#include "ext/collectives/algorithms/built_in.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

std::shared_ptr<BuiltInAlgorithm> makeOneShotReduction(Collective collective);
std::shared_ptr<BuiltInAlgorithm> makeTwoShotReduction(Collective collective);
std::shared_ptr<BuiltInAlgorithm> makeStagedReduction(Collective collective);
std::shared_ptr<BuiltInAlgorithm> makeLowLatencyExchange(Collective collective);
std::shared_ptr<BuiltInAlgorithm> makeStagedExchange(Collective collective);
std::shared_ptr<BuiltInAlgorithm> makeZeroCopyReduction(Collective collective);
std::shared_ptr<BuiltInAlgorithm> makeZeroCopyExchange(Collective collective);

std::vector<std::shared_ptr<BuiltInAlgorithm>> makeBuiltInAlgorithms();

/// Adds the `default_*` names of MSCCL++ to a collection that holds the built-in algorithms.
void addCompatibleNames(AlgorithmCollection& collection);
bool isCompatibleName(const Algorithm& algorithm);

/// Loads the staged reductions' kernels for aligned buffers, which depend on the number of ranks.
void loadAlignedReductions(int ranks);

}  // namespace builtin
MSCCLPP_NAMESPACE_END
