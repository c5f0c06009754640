/* What a flowfile gains when it is set aside, and loses when an operator moves it out of its failure queue.
 */
#pragma once

#define FAILURE_REASON_ATTRIBUTE "failure.reason"
#define FAILURE_PROCESSOR_ATTRIBUTE "failure.processor"
#define FAILURE_ATTEMPTS_ATTRIBUTE "failure.attempts"
